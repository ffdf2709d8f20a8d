---
# Stops every server, and removes its record and secrets. Weights stay.
- name: Scope
  ansible.builtin.import_playbook: scope.yml
  vars:
    m3_destroying: true

- name: Remove the deployment
  hosts: all
  gather_facts: false
  tasks:
    - name: Remove the deployment
      m3deploy:
        operation: ops.releases.destroy
        arguments: "{{ m3_args | default({}) }}"

    - name: Mark the hosts that have servers to remove
      ansible.builtin.debug:
        msg: "Would remove {{ m3_described.result.replicas | join(', ') }}"
      when: ansible_check_mode and m3_described.result.replicas | length > 0
      changed_when: true
      tags: [alone]
