---
# A step of `m3deploy apply`, which names the upstreams in m3_args. Alone, use site.yml.
- name: Set the gateway's upstreams
  hosts: all
  gather_facts: false
  tasks:
    - name: Set the gateway's upstreams
      ansible.builtin.import_tasks: tasks/node.yml
      vars:
        m3_op: gateway.routes.replace
        m3_op_args: "{{ m3_args }}"
