// A program that subscribes to CUPTI before it starts CUDA, as another profiler does.
#include "support.h"

static void callback(void *, int, unsigned, const void *) {}

int main() {
  void *subscriber, *subscribe = dlsym(dlopen("libcupti.so.13", RTLD_NOW), "cuptiSubscribe");
  EXPECT(subscribe);
  OK(((int (*)(void **, decltype(&callback), void *))subscribe)(&subscriber, callback, nullptr));
  int *x = filled(1);
  add<<<ALL>>>(x, 1);
  EXPECT(holds(x, 2));
}
