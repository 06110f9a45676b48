apiVersion: ipamcheck/v1
kind: KnownFailures
failures:
  - scenario: wider-*
    reason: https://github.com/kubernetes/kubernetes/issues/90922
    violates: [INV-01]
