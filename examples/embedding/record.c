// Captures three steps in the middle of a loop, then reads, exports and replays them:
//   cc record.c $(pkg-config --cflags --libs gpureel) -L. -lsteps -o record
//   gpureel run --sim -- ./record
#include <gpureel.h>
#include <stdio.h>
#include <stdlib.h>

void step(float by);
float result(void);
void *address(void);

static void check(gpureel_status status) {
  if (status == GPUREEL_OK) return;
  fprintf(stderr, "%s\n", gpureel_last_error());
  exit(1);
}

static int print_kernel(const gpureel_event *event, void *stream) {
  if (event->kind == GPUREEL_KERNEL) fprintf(stream, "launch %lld: %s\n", (long long)event->launch, event->name);
  return 0;
}

int main(void) {
  check(gpureel_prepare(GPUREEL_CAPTURE));

  const uint64_t shape[] = {32, 32};
  check(gpureel_mark_tensor(address(), "f32", shape, 2, "values"));

  gpureel_recording *recording = NULL;
  for (int i = 0; i < 10; i++) {
    if (i == 4) check(gpureel_start("steps.reel", GPUREEL_CAPTURE | GPUREEL_OVERWRITE, &recording));
    check(gpureel_range_push("step"));
    step(2);
    check(gpureel_range_pop());
    if (i == 6) check(gpureel_stop(recording, NULL));
  }
  printf("result: %g\n", result());

  gpureel_trace *trace;
  check(gpureel_open("steps.reel", &trace));
  check(gpureel_events(trace, print_kernel, stdout));
  check(gpureel_export(trace, "steps.pftrace", NULL, GPUREEL_OVERWRITE));

  char *timeline, *report;
  gpureel_verdict verdict;
  check(gpureel_timeline(trace, 100, 0, &timeline));
  check(gpureel_replay(trace, 0, &verdict, &report));
  printf("%s\n%s\n", timeline, report);

  gpureel_free(timeline);
  gpureel_free(report);
  gpureel_close(trace);
  return verdict != GPUREEL_IDENTICAL;
}
