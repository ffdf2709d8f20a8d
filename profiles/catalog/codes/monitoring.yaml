disk-nearly-full: A disk that the deployment uses has less than a tenth, and less than 50 GiB, free.
estimate-wrong: A replica's cache pool differs from the estimate of `fit` by more than its stated error.
replicas-dying: The engines of several replicas have died within the last hour.
stands-out: A replica's queue, latency or error rate is far above that of its pool's other replicas.
