---
- name: Check the nodes, changing nothing
  hosts: all
  gather_facts: false
  any_errors_fatal: true
  tasks:
    - name: Survey and judge
      block:
        - name: Read the node, and open its rendezvous ports
          ansible.builtin.import_tasks: tasks/node.yml
          vars:
            m3_op: preflight.ops.survey_pools
            m3_op_args: {}

        - name: Keep the survey for the other hosts to read
          ansible.builtin.set_fact:
            m3_survey: "{{ m3_result }}"

        - name: Call the replica's other nodes, and judge this one
          ansible.builtin.import_tasks: tasks/node.yml
          vars:
            m3_op: preflight.ops.conclude
            m3_op_args:
              surveys: >-
                {{ dict(ansible_play_hosts | zip(ansible_play_hosts | map('extract', hostvars, 'm3_survey'))) }}

        - name: Show the warnings
          ansible.builtin.debug:
            msg: "{{ m3_result.warnings }}"
          when: m3_result.warnings | length > 0
      always:
        - name: Close the rendezvous ports
          ansible.builtin.import_tasks: tasks/node.yml
          vars:
            # Another host's failure can end the block before the survey is kept.
            m3_last_survey: "{{ m3_survey if m3_survey is defined else {} if m3_reply is failed else m3_result }}"
            m3_keepers: >-
              {{ m3_last_survey.values() | selectattr('keeper_pid', 'defined') | map(attribute='keeper_pid') | list }}
            m3_op: preflight.ops.hang_up
            m3_op_args: {keeper_pids: "{{ m3_keepers }}"}
          when: m3_keepers | length > 0
