---
- name: Check the nodes, changing nothing
  hosts: all
  gather_facts: false
  any_errors_fatal: true
  check_mode: false
  tasks:
    - name: Survey and judge
      block:
        - name: Read the node, and open its rendezvous ports
          m3deploy:
            operation: preflight.ops.survey_pools
          register: m3_survey

        - name: Call the replica's other nodes, and judge this one
          m3deploy:
            operation: preflight.ops.conclude
            arguments:
              surveys: >-
                {{ dict(ansible_play_hosts
                        | zip(ansible_play_hosts | map('extract', hostvars, ['m3_survey', 'result']))) }}
          register: m3_verdict

        - name: Show the warnings
          ansible.builtin.debug:
            msg: "{{ m3_verdict.result.warnings }}"
          when: m3_verdict.result.warnings | length > 0
      always:
        - name: Close the rendezvous ports
          m3deploy:
            operation: preflight.ops.hang_up
            arguments: {keeper_pids: "{{ m3_keepers }}"}
          vars:
            m3_pools: "{{ (m3_survey.result | default({})).values() }}"
            m3_keepers: "{{ m3_pools | selectattr('keeper_pid', 'defined') | map(attribute='keeper_pid') | list }}"
          when: m3_keepers | length > 0
