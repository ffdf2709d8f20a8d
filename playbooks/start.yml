---
# A step of `m3deploy apply`, which names each host's servers in m3_args. Alone, use site.yml.
- name: Start servers
  hosts: all
  gather_facts: false
  tasks:
    - name: Start servers
      ansible.builtin.import_tasks: tasks/node.yml
      vars:
        m3_op: servers.lifecycle.start
        m3_op_args: "{{ m3_args }}"
