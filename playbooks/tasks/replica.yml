---
# Brings the replica m3_replica up to date, if it is not.
- name: Examine {{ m3_replica.name }}
  ansible.builtin.import_tasks: nodes.yml
  vars:
    m3_hosts: "{{ m3_replica.hosts }}"
    m3_op: ops.site.examine
    m3_op_args: {replica: "{{ m3_replica.name }}"}

- name: Keep what was found
  ansible.builtin.set_fact:
    m3_found: "{{ m3_results }}"

- name: Replace it
  when: m3_found | rejectattr('current') | length > 0
  vars:
    m3_hosts: "{{ m3_replica.hosts }}"
    m3_op_args: {replica: "{{ m3_replica.name }}"}
  block:
    - name: Check that the replicas replaced so far still answer
      ansible.builtin.import_tasks: nodes.yml
      vars:
        m3_hosts: "{{ m3_replaced | default([]) | map(attribute='hosts') | map('first') | unique }}"
        m3_op: ops.site.confirm
        m3_op_args: {replicas: "{{ m3_replaced | map(attribute='name') }}"}

    - name: Leave the gateway
      ansible.builtin.import_tasks: nodes.yml
      when: m3_replica.role == 'engine'
      vars:
        m3_hosts: "{{ m3_gateways }}"
        m3_op: ops.site.reroute
        m3_op_args: {joining: {}, leaving: "{{ m3_found | map(attribute='leaving') | flatten }}"}

    - name: Drain and stop
      ansible.builtin.import_tasks: nodes.yml
      vars:
        m3_op: ops.site.retire
        m3_op_args: {replica: "{{ m3_replica.name }}", keeps_core: "{{ m3_found | map(attribute='keeps_core') is all }}"}

    - name: Wait for the devices' memory to come back
      ansible.builtin.import_tasks: nodes.yml
      when: m3_replica.role == 'engine'
      vars:
        m3_op: ops.site.wait_for_memory

    - name: Start
      ansible.builtin.import_tasks: nodes.yml
      vars:
        m3_op: ops.site.start
        m3_op_args: {replica: "{{ m3_replica.name }}", head_address: "{{ m3_found[0].address }}"}

    - name: Wait for a correct answer
      ansible.builtin.import_tasks: nodes.yml
      vars:
        m3_op: ops.site.prove

    - name: Note that it was replaced
      ansible.builtin.set_fact:
        m3_replaced: "{{ m3_replaced | default([]) + [m3_replica] }}"

    - name: Find its upstream
      ansible.builtin.import_tasks: nodes.yml
      when: m3_replica.role == 'engine' and m3_gateways | length > 0
      vars:
        m3_hosts: "{{ m3_replica.hosts[:1] }}"
        m3_op: ops.site.upstreams
        m3_op_args: {}

    - name: Keep its upstream
      ansible.builtin.set_fact:
        m3_joining: "{{ m3_results[0] }}"
      when: m3_replica.role == 'engine' and m3_gateways | length > 0

    - name: Rejoin the gateway
      ansible.builtin.import_tasks: nodes.yml
      when: m3_replica.role == 'engine'
      vars:
        m3_hosts: "{{ m3_gateways }}"
        m3_op: ops.site.reroute
        m3_op_args: {joining: "{{ m3_joining }}", leaving: []}
