---
# Every host that has a turn comes through here for every replica, so that all wait for each in the same order.
- name: Take the turn of {{ m3_replica.name }}
  ansible.builtin.include_tasks: replica.yml
  when: inventory_hostname in m3_replica.hosts
