# Needs KEDA. On a secured cluster, give the trigger an authenticationRef.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: ringfence-worker
spec:
  scaleTargetRef:
    name: ringfence-worker
  minReplicaCount: 1
  maxReplicaCount: 8
  triggers:
    - type: kafka
      metadata:
        bootstrapServersFromEnv: RINGFENCE_BOOTSTRAP_SERVERS
        consumerGroupFromEnv: RINGFENCE_GROUP_ID
        topicFromEnv: RINGFENCE_INPUT_TOPIC
        offsetResetPolicy: earliest
        # Records for each worker. Lower it for a stream of blocks.
        lagThreshold: "100000"
