---
# Stops every server, and removes its record and secrets. Weights stay.
- name: Remove the deployment
  hosts: all
  gather_facts: false
  tasks:
    - name: Remove the deployment
      ansible.builtin.import_tasks: tasks/node.yml
      vars:
        m3_op: ops.releases.destroy
        m3_op_args: "{{ m3_args | default({}) }}"
