---
# How a task becomes an order for the code in node/ and spec/.
# Profile text is only ever read with the file lookup, whose results Ansible never treats as templates.
m3_deployment: "{{ lookup('ansible.builtin.file', playbook_dir ~ '/deployment.json') | from_json }}"
m3_host: "{{ inventory_hostname }}"
m3_gateways: "{{ m3_deployment.replicas | selectattr('role', 'eq', 'gateway') | map(attribute='hosts') | flatten }}"

m3_host_paths: "{{ [playbook_dir ~ '/hosts/' ~ m3_host ~ '/'] | product(hostvars[m3_host].m3_files) | map('join') }}"
m3_host_texts: "{{ query('ansible.builtin.file', playbook_dir ~ '/deployment.json', *m3_host_paths, rstrip=false) }}"
m3_code_paths: "{{ [playbook_dir ~ '/'] | product(m3_code) | map('join') }}"

m3_order:
  name: "{{ m3_name }}"
  op: "{{ m3_op }}"
  args: "{{ m3_op_args | default({}) }}"
  files: "{{ dict((['deployment.json'] + hostvars[m3_host].m3_files) | zip(m3_host_texts)) }}"
  # `m3deploy apply` holds a lock, and has sent the same code along with it.
  token: "{{ m3_token | default(none) }}"
  code_file: "{{ m3_code_file | default(none) }}"
  code: >-
    {{ none if m3_code_file is defined
       else dict(m3_code | zip(query('ansible.builtin.file', *m3_code_paths, rstrip=false))) }}

m3_result: "{{ (m3_reply.stdout_lines | last | regex_replace('^@m3deploy ', '') | from_json).result }}"
m3_results: >-
  {{ m3_replies.results | map(attribute='stdout_lines') | map('last') | map('regex_replace', '^@m3deploy ', '')
     | map('from_json') | map(attribute='result') }}
