apiVersion: ipamcheck/v1
kind: Target
name: mutant
description: An allocator for testing the suite. It is correct unless `fault` or `bug` is set.
profiles: [core, dual-stack, reconfigure, faults, ha, disasters, cluster-cidr, order, flags, service-cidr]
families: [ipv4, ipv6]
features: [multiplePools, selectors, splitHostBits, serviceRanges, serviceCIDRs, flagPool, replicas]

variables:
  binary: target/debug/ipamcheck-mutants
  fault: ""
  bug: ""
  habit: ""
  wrapper: ""

command:
  - "{% if wrapper %}sh{% endif %}"
  - "{% if wrapper %}-c{% endif %}"
  - '{% if wrapper %}{{ wrapper }} "$0" "$@"; exit{% endif %}'
  - "{{ binary }}"
  - "{% if fault %}--fault={{ fault }}{% endif %}"
  - "{% if bug %}--bug={{ bug }}{% endif %}"
  - "{% if habit %}--habit={{ habit }}{% endif %}"
  - --state-dir={{ dir }}
  - "{% if replicas > 1 %}--leader-elect{% endif %}"
  - "{% if serviceRanges %}--service-ranges={{ serviceRanges | join(',') }}{% endif %}"
  - "{% if flagPool %}--cluster-cidr={{ flagPool.ranges | join(',') }}{% endif %}"
  - "{% if flagPool %}--host-bits={{ flagPool.hostBits }}{% endif %}"

# More than the period of `polls`, and less than the delay of `slow`, which the harness has to measure.
quiet: 500ms

poolObject:
  apiVersion: networking.x-k8s.io/v1
  kind: ClusterCIDR
  metadata:
    name: "{{ pool.name }}"
  spec:
    perNodeHostBits: "{{ pool.hostBits }}"
    perNodeHostBitsIPv6: "{{ pool.hostBitsIPv6 }}"
    ipv4: "{{ pool.ipv4 }}"
    ipv6: "{{ pool.ipv6 }}"
    nodeSelector: "{{ pool.selector }}"
poolFinalizer: mutants.example.com/in-use

# Only the `crd-*` faults change this object, so all the others share clusters.
objects:
  - object:
      apiVersion: apiextensions.k8s.io/v1
      kind: CustomResourceDefinition
      metadata: {name: clustercidrs.networking.x-k8s.io}
      spec:
        group: networking.x-k8s.io
        names: {kind: ClusterCIDR, plural: clustercidrs}
        scope: "{{ 'Namespaced' if fault == 'crd-is-namespaced' else 'Cluster' }}"
        versions:
          - name: v1
            served: true
            storage: true
            schema:
              openAPIV3Schema:
                type: object
                required: [spec]
                properties:
                  spec:
                    type: object
                    required: [perNodeHostBits]
                    x-kubernetes-validations:
                      - rule: "{{ fault == 'crd-accepts-no-range' }} || has(self.ipv4) || has(self.ipv6)"
                      - rule: >-
                          {{ fault == 'crd-accepts-oversize-blocks' }} || !has(self.ipv4) ||
                          self.perNodeHostBits <= 32 - cidr(self.ipv4).prefixLength()
                      - rule: >-
                          !has(self.ipv6) || self.?perNodeHostBitsIPv6.orValue(self.perNodeHostBits) <=
                          128 - cidr(self.ipv6).prefixLength()
                      - rule: >-
                          self == oldSelf ||
                          {{ fault == 'crd-accepts-added-fields' }} && has(self.ipv6) && !has(oldSelf.ipv6)
                    properties:
                      perNodeHostBits: {type: integer, minimum: 0}
                      perNodeHostBitsIPv6: {type: integer, minimum: 0}
                      ipv4:
                        type: string
                        maxLength: 64
                        x-kubernetes-validations: [{rule: "cidr(self).ip().family() == 4"}]
                      ipv6:
                        type: string
                        maxLength: 64
                        x-kubernetes-validations: [{rule: "cidr(self).ip().family() == 6"}]
                      nodeSelector:
                        type: object
                        required: [nodeSelectorTerms]
                        properties:
                          nodeSelectorTerms:
                            type: array
                            maxItems: 16
                            items:
                              type: object
                              properties:
                                matchExpressions: &requirements
                                  type: array
                                  maxItems: 16
                                  items:
                                    type: object
                                    required: [key, operator]
                                    properties:
                                      key: {type: string}
                                      operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist, Gt, Lt]}
                                      values: {type: array, items: {type: string}}
                                    x-kubernetes-validations:
                                      - rule: >-
                                          self.operator in ['Exists', 'DoesNotExist'] ?
                                          !has(self.values) || size(self.values) == 0 :
                                          size(self.values) == 1 ||
                                          size(self.values) > 1 && self.operator in ['In', 'NotIn']
                                matchFields: *requirements
