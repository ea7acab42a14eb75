"""Any environment as a Verifiers taskset. Needs the extra `verifiers`."""
