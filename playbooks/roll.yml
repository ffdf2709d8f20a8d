---
# Part of site.yml: starts and probes one replica at a time, and stops at the first that fails.
- name: Find what has to change
  hosts: all
  gather_facts: false
  any_errors_fatal: true
  tasks:
    - name: Survey the node's servers
      ansible.builtin.import_tasks: tasks/node.yml
      vars:
        m3_op: ops.site.survey

    - name: Keep the survey for the first host to read
      ansible.builtin.set_fact:
        m3_servers: "{{ m3_result }}"

- name: Start and probe the replicas
  hosts: all[0]
  gather_facts: false
  any_errors_fatal: true
  tasks:
    - name: Put the replicas in order
      ansible.builtin.import_tasks: tasks/node.yml
      vars:
        m3_op: ops.site.order
        m3_op_args:
          surveys: "{{ groups.all | map('extract', hostvars) | selectattr('m3_servers', 'defined') | map(attribute='m3_servers') }}"

    - name: Keep the order
      ansible.builtin.set_fact:
        m3_turns: "{{ m3_result }}"

    - name: Bring each replica up to date
      ansible.builtin.include_tasks: tasks/replica.yml
      loop: "{{ m3_turns }}"
      loop_control:
        loop_var: m3_replica
        label: "{{ m3_replica.name }}"

- name: Finish the release
  hosts: all
  gather_facts: false
  any_errors_fatal: true
  tasks:
    - name: Route to exactly this release's replicas
      when: m3_gateways | length > 0
      block:
        - name: Find the upstreams
          ansible.builtin.import_tasks: tasks/node.yml
          vars:
            m3_op: ops.site.upstreams

        - name: Keep them for the gateways to read
          ansible.builtin.set_fact:
            m3_upstreams: "{{ m3_result }}"

        - name: Set them
          ansible.builtin.import_tasks: tasks/node.yml
          when: inventory_hostname in m3_gateways
          vars:
            m3_op: ops.site.reroute
            m3_op_args:
              joining: "{{ ansible_play_hosts | map('extract', hostvars, 'm3_upstreams') | combine }}"
              leaving: null

    - name: Stop what the release no longer has, and record it
      ansible.builtin.import_tasks: tasks/node.yml
      vars:
        m3_op: ops.site.finish
        m3_op_args: {by: "{{ lookup('ansible.builtin.env', 'USER', default='unknown') }}"}
