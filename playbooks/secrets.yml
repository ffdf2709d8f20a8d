---
# Part of site.yml. `m3deploy apply` sends secrets over its own SSH sessions, past Ansible.
# With `-e m3_keep_secrets=true`, a secret whose variable is not set stays as it is on the nodes.
- name: Deliver the secrets
  hosts: all
  gather_facts: false
  any_errors_fatal: true
  vars:
    m3_from_env: "{{ m3_deployment.secrets | dict2items | selectattr('value.env') }}"
    m3_from_files: "{{ m3_deployment.secrets | dict2items | selectattr('value.file') }}"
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
      when: m3_deployment.secrets | length == 0

    - name: Check the keys and the certificate
      ansible.builtin.import_tasks: tasks/node.yml
      vars:
        m3_secret: true
        m3_op: ops.site_secrets.refusals
        m3_op_args: {values: "{{ m3_values }}", keep_unset: "{{ m3_keep_secrets | default(false) | bool }}"}

    - name: Refuse those that are unsafe
      ansible.builtin.fail:
        msg: "{{ m3_result | join(' ') }}"
      when: m3_result | length > 0

    - name: Read those that the nodes hold
      ansible.builtin.import_tasks: tasks/node.yml
      vars:
        m3_secret: true
        m3_op: ops.site_secrets.holdings

    - name: Keep them, with a new key that is the same for every host
      ansible.builtin.set_fact:
        m3_held: "{{ m3_result }}"
        m3_fresh: "{{ lookup('ansible.builtin.password', '/dev/null', length=43, chars=['ascii_letters', 'digits']) }}"
      no_log: true

    - name: Write them
      ansible.builtin.import_tasks: tasks/node.yml
      vars:
        m3_secret: true
        m3_op: ops.site_secrets.deliver
        m3_op_args:
          held: "{{ ansible_play_hosts | map('extract', hostvars, 'm3_held') }}"
          fresh: "{{ hostvars[ansible_play_hosts[0]].m3_fresh }}"
          values: "{{ m3_values }}"

    - name: Check that none is missing
      ansible.builtin.import_tasks: tasks/node.yml
      vars:
        m3_op: ops.site_secrets.require
