# SYNTHETIC: the fields of leaderworkerset.x-k8s.io/v1 that a server's manifest can need.
# It leaves the pod templates open, since the tests also submit each as a Pod.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: leaderworkersets.leaderworkerset.x-k8s.io}
spec:
  group: leaderworkerset.x-k8s.io
  scope: Namespaced
  names: {kind: LeaderWorkerSet, plural: leaderworkersets}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [leaderWorkerTemplate]
              properties:
                replicas: {type: integer}
                startupPolicy: {type: string, enum: [LeaderCreated, LeaderReady]}
                rolloutStrategy:
                  type: object
                  properties:
                    type: {type: string, enum: [RollingUpdate]}
                    rollingUpdateConfiguration:
                      type: object
                      properties:
                        maxSurge: {x-kubernetes-int-or-string: true}
                        maxUnavailable: {x-kubernetes-int-or-string: true}
                leaderWorkerTemplate:
                  type: object
                  required: [workerTemplate]
                  properties:
                    size: {type: integer}
                    restartPolicy: {type: string, enum: [RecreateGroupOnPodRestart, None]}
                    leaderTemplate: {type: object, x-kubernetes-preserve-unknown-fields: true}
                    workerTemplate: {type: object, x-kubernetes-preserve-unknown-fields: true}
