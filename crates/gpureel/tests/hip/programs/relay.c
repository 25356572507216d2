// Built without frame pointers and stripped, so that `unnamed` is known only to the tables for unwinding.
void relay(void (*callback)(void));

static __attribute__((noinline)) void unnamed(void (*callback)(void)) {
  // Whatever follows frame pointers is sent astray.
  __asm__ volatile("mov $1, %%rbp" : : : "rbp");
  callback();
  __asm__ volatile("");
}

void relay(void (*callback)(void)) {
  unnamed(callback);
  __asm__ volatile("");
}
