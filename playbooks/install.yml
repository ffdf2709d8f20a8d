---
# Stores this release on each node. Nothing that runs is touched.
- name: Install the release
  hosts: all
  gather_facts: false
  any_errors_fatal: true
  tasks:
    - name: Install the release
      ansible.builtin.import_tasks: tasks/node.yml
      vars:
        m3_op: ops.releases.install
        m3_op_args: "{{ m3_args | default({}) }}"
