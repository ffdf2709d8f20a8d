---
# Part of site.yml. `m3deploy apply` sends secrets over its own SSH sessions, past Ansible.
# With `-e m3_keep_secrets=true`, a secret whose variable is not set stays as it is on the nodes.
- name: Scope
  ansible.builtin.import_playbook: scope.yml

- name: Deliver the secrets
  hosts: all
  gather_facts: false
  any_errors_fatal: true
  vars:
    # Ansible never treats what the file lookup reads as a template, so the profile's text stays text.
    m3_secrets: "{{ (lookup('ansible.builtin.file', playbook_dir ~ '/deployment.json') | from_json).secrets }}"
    m3_from_env: "{{ m3_secrets | dict2items | selectattr('value.env') }}"
    m3_from_files: "{{ m3_secrets | dict2items | selectattr('value.file') }}"
    m3_variables: "{{ m3_from_env | map(attribute='value.env') }}"
    m3_paths: "{{ m3_from_files | map(attribute='value.file') }}"
    # A variable that is not set reads as false.
    m3_env_texts: "{{ query('ansible.builtin.env', *m3_variables, default=false) }}"
    m3_file_texts: "{{ query('ansible.builtin.file', *m3_paths) }}"
    m3_env_values: "{{ dict(m3_from_env | map(attribute='key') | zip(m3_env_texts)) }}"
    m3_file_values: "{{ dict(m3_from_files | map(attribute='key') | zip(m3_file_texts)) }}"
    m3_values: "{{ m3_env_values | combine(m3_file_values) }}"
  tasks:
    - name: Skip a deployment that has none
      ansible.builtin.meta: end_play
      when: m3_secrets | length == 0

    - name: Check the keys and the certificate
      m3deploy:
        operation: ops.site_secrets.refusals
        arguments:
          values: "{{ m3_values }}"
          keep_unset: "{{ m3_keep_secrets | default(false) | bool }}"
      check_mode: false
      no_log: true
      register: m3_refusals

    - name: Refuse those that are unsafe
      ansible.builtin.fail:
        msg: "{{ m3_refusals.result | join(' ') }}"
      when: m3_refusals.result | length > 0

    - name: Read those that the node holds
      m3deploy:
        operation: ops.site_secrets.holdings
      check_mode: false
      no_log: true
      register: m3_held

    - name: Read those that the hosts outside the limit hold
      m3deploy:
        operation: ops.site_secrets.holdings
      delegate_to: "{{ item }}"
      loop: "{{ m3_scope.others }}"
      run_once: true  # noqa: run-once[task]
      check_mode: false
      no_log: true
      register: m3_held_outside

    - name: Draw a new key that is the same for every host
      ansible.builtin.set_fact:
        m3_fresh: "{{ lookup('ansible.builtin.password', '/dev/null', length=43, chars=['ascii_letters', 'digits']) }}"
      run_once: true  # noqa: run-once[task]
      no_log: true

    - name: Write those that differ
      m3deploy:
        operation: ops.site_secrets.deliver
        arguments:
          held: >-
            {{ ansible_play_hosts | map('extract', hostvars, ['m3_held', 'result']) | list
               + m3_held_outside.results | map(attribute='result') | list }}
          fresh: "{{ m3_fresh }}"
          values: "{{ m3_values }}"
          only_compare: "{{ ansible_check_mode }}"
      check_mode: false
      no_log: true

    - name: Check that none is missing
      m3deploy:
        operation: ops.site_secrets.require
