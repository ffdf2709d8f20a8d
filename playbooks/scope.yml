---
# The first part of every playbook that changes a node. It only reads, and sets m3_scope.
# `m3deploy apply` makes these checks itself, and skips whatever has the tag `alone`.
- name: Check that this run may change these hosts
  hosts: all
  gather_facts: false
  check_mode: false
  tags: [alone]
  vars:
    m3_outside_limit: "{{ groups.all | reject('in', ansible_play_hosts_all) | list }}"
  tasks:
    - name: Check only once in a run
      ansible.builtin.meta: end_play
      when: m3_scope is defined

    - name: Refuse weights and images that nothing pins
      m3deploy:
        operation: ops.site_scope.require_pins
      any_errors_fatal: true
      when: m3_destroying is not defined

    - name: Refuse prefill and decode pools
      m3deploy:
        operation: ops.site_scope.refuse_roles
      any_errors_fatal: true
      when: m3_destroying is not defined

    - name: Read the node's record
      m3deploy:
        operation: ops.site_scope.describe
      register: m3_described

    - name: Read the hosts outside the limit, as far as they answer
      m3deploy:
        operation: ops.site_scope.describe
      delegate_to: "{{ item }}"
      loop: "{{ m3_outside_limit }}"
      run_once: true  # noqa: run-once[task]
      ignore_unreachable: true
      failed_when: false
      register: m3_outside

    - name: Refuse another deployment's hosts, a drained host, and a limit that splits a replica
      m3deploy:
        operation: ops.site_scope.judge
        arguments:
          limit: "{{ ansible_play_hosts_all }}"
          reports: >-
            {{ ansible_play_hosts | map('extract', hostvars, ['m3_described', 'result']) | list
               + m3_outside.results | selectattr('result', 'defined') | map(attribute='result') | list }}
          destroying: "{{ m3_destroying is defined }}"
      run_once: true  # noqa: run-once[task]
      register: m3_judged

    - name: Keep the scope for the plays that follow
      ansible.builtin.set_fact:
        m3_scope: "{{ m3_judged.result }}"
      run_once: true  # noqa: run-once[task]
      when: m3_destroying is not defined
