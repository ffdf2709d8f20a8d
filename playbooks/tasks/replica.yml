---
# Runs on the hosts of the replica m3_replica, and brings it up to date if it is not.
- name: Examine {{ m3_replica.name }}
  m3deploy:
    operation: ops.site.examine
    arguments: {replica: "{{ m3_replica.name }}"}
  register: m3_examined

- name: Replace it
  when: m3_found | rejectattr('current') | length > 0
  vars:
    m3_found: "{{ m3_replica.hosts | map('extract', hostvars, ['m3_examined', 'result']) }}"
    m3_earlier: "{{ m3_turns.result[:m3_turn] }}"
    m3_gateways: "{{ m3_scope.gateways if m3_replica.role == 'engine' else [] }}"
    m3_is_head: "{{ inventory_hostname == m3_replica.hosts[0] }}"
  block:
    - name: Check that the replicas replaced so far still answer
      m3deploy:
        operation: ops.site.confirm
        arguments: {replicas: "{{ m3_earlier | map(attribute='name') }}"}
      delegate_to: "{{ item }}"
      loop: "{{ m3_earlier | map(attribute='hosts') | map('first') | unique if m3_is_head else [] }}"

    - name: Leave the gateways
      m3deploy:
        operation: ops.site_routes.reroute
        arguments:
          joining: {}
          leaving: "{{ m3_found | map(attribute='leaving') | flatten }}"
          scope: "{{ m3_scope }}"
      delegate_to: "{{ item }}"
      loop: "{{ m3_gateways if m3_is_head else [] }}"

    - name: Wait for the requests under way
      m3deploy:
        operation: ops.site.drain
        arguments: {replicas: "{{ m3_found | map(attribute='leaving') | flatten }}"}

    - name: Stop what is in the way
      m3deploy:
        operation: ops.site.retire
        arguments:
          replica: "{{ m3_replica.name }}"
          keeps_core: "{{ m3_found | map(attribute='keeps_core') is all }}"

    - name: Wait for the devices' memory to come back
      m3deploy:
        operation: ops.site.wait_for_memory
        arguments: {replica: "{{ m3_replica.name }}"}
      when: m3_replica.role == 'engine'

    - name: Start
      m3deploy:
        operation: ops.site.start
        arguments: {replica: "{{ m3_replica.name }}", head_address: "{{ m3_found[0].address }}"}

    - name: Wait for a correct answer
      m3deploy:
        operation: ops.site.prove
        arguments: {replica: "{{ m3_replica.name }}"}
      when: m3_is_head

    - name: Check the other ranks
      m3deploy:
        operation: ops.site.prove
        arguments: {replica: "{{ m3_replica.name }}"}
      when: not m3_is_head

    - name: Find its upstream
      m3deploy:
        operation: ops.site_routes.upstreams
      when: m3_is_head and m3_gateways | length > 0
      register: m3_joining

    - name: Rejoin the gateways
      m3deploy:
        operation: ops.site_routes.reroute
        arguments: {joining: "{{ m3_joining.result }}", leaving: [], scope: "{{ m3_scope }}"}
      delegate_to: "{{ item }}"
      loop: "{{ m3_gateways if m3_is_head else [] }}"
