---
# Part of site.yml: starts and probes one replica at a time, and stops at the first that fails.
- name: Scope
  ansible.builtin.import_playbook: scope.yml

- name: Start and probe the replicas
  hosts: all
  gather_facts: false
  any_errors_fatal: true
  # Whatever the site's default is: only this strategy keeps one replica's turn from overlapping the next.
  strategy: ansible.builtin.linear
  tasks:
    - name: Compare the node's servers with the bundle
      m3deploy:
        operation: ops.site.survey
      check_mode: false
      register: m3_servers

    - name: Mark the hosts whose servers differ
      ansible.builtin.debug:
        msg: "Would change {{ m3_servers.result.differing | join(', ') }}"
      when: ansible_check_mode and m3_servers.result.differing | length > 0
      changed_when: true

    - name: Put the replicas in order
      m3deploy:
        operation: ops.site.order
        arguments:
          surveys: "{{ ansible_play_hosts | map('extract', hostvars, ['m3_servers', 'result']) }}"
      run_once: true  # noqa: run-once[task]
      check_mode: false
      register: m3_turns

    - name: Write the deployment's id into the record
      m3deploy:
        operation: ops.site_scope.enrol
        arguments: {deployment_id: "{{ m3_scope.id }}"}

    - name: Bring each replica up to date
      ansible.builtin.include_tasks: tasks/turn.yml
      when: not ansible_check_mode and inventory_hostname in m3_turns.result | map(attribute='hosts') | flatten
      loop: "{{ m3_turns.result }}"
      loop_control:
        loop_var: m3_replica
        index_var: m3_turn
        label: "{{ m3_replica.name }}"

    - name: Route to exactly this release's replicas
      when: m3_scope.gateways | length > 0
      vars:
        m3_proven: "{{ ansible_play_hosts | map('extract', hostvars, ['m3_upstreams', 'result']) | combine }}"
      block:
        - name: Find the upstreams
          m3deploy:
            operation: ops.site_routes.upstreams
          check_mode: false
          register: m3_upstreams

        - name: Set the gateway's settings and upstreams
          m3deploy:
            operation: ops.site_routes.settle
            arguments:
              proven: "{{ m3_proven }}"
              scope: "{{ m3_scope }}"
              only_compare: "{{ ansible_check_mode }}"
              pending: "{{ m3_turns.result | map(attribute='name') if ansible_check_mode else [] }}"
          when: inventory_hostname in m3_scope.gateways
          check_mode: false

        - name: Set the upstreams of the gateways outside the limit
          m3deploy:
            operation: ops.site_routes.settle
            arguments: {proven: "{{ m3_proven }}", scope: "{{ m3_scope }}"}
          delegate_to: "{{ item }}"
          loop: "{{ m3_scope.gateways | select('in', m3_scope.others) }}"
          run_once: true  # noqa: run-once[task]

    - name: Stop what the release no longer has, and record it
      m3deploy:
        operation: ops.site.finish
        arguments: {by: "{{ lookup('ansible.builtin.env', 'USER', default='unknown') }}"}
