---
# A step of `m3deploy apply`, which names each host's servers in m3_args. Alone, use site.yml.
- name: Stop servers
  hosts: all
  gather_facts: false
  tasks:
    - name: Stop servers
      ansible.builtin.import_tasks: tasks/node.yml
      vars:
        m3_op: servers.lifecycle.stop
        m3_op_args: "{{ m3_args }}"
