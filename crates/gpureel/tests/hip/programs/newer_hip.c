// Calls that no release of HIP has. Built under a name like HIP's, and linked before it, this passes for a newer HIP.
int hipFutureSum(long a, long b, long c, long d, long e, long f, long g, long *sum) {
  *sum = a + b + c + d + e + f + g;
  return 0;
}

int hipFutureLookedUp(void) { return 0; }

int hipDeviceGetFuture(int *value) {
  *value = 7;
  return 0;
}
