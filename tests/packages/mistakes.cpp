// Misuses the library in each way that it promises to survive. Its argument is a trace.
#include <cassert>
#include <cstdio>
#include <cstring>
#include <gpureel.hpp>

#define FAILS(call, status, words) assert((call) == GPUREEL_ERROR_##status && strstr(gpureel_last_error(), words))

int main(int, char **arguments) {
  char unset = 0, *text = &unset;
  gpureel_trace *trace;
  gpureel_recording *recording;
  gpureel_verdict verdict = GPUREEL_IDENTICAL;

  FAILS(gpureel_open("missing.reel", &trace), READ, "missing.reel");
  FAILS(gpureel_summary(trace, 0, &text), USAGE, "trace is NULL");
  assert(!trace && !text);
  FAILS(gpureel_open(nullptr, &trace), USAGE, "path is NULL");
  FAILS(gpureel_open(arguments[1], nullptr), USAGE, "trace is NULL");
  FAILS(gpureel_start("run.reel", GPUREEL_JSON, &recording), USAGE, "flags 0x10");
  FAILS(gpureel_stop(recording, nullptr), USAGE, "recording is NULL");
  FAILS(gpureel_range_push(nullptr), USAGE, "name is NULL");
  FAILS(gpureel_range_pop(), USAGE, "no open range");
  const uint64_t huge[] = {1ull << 40, 1ull << 40};
  FAILS(gpureel_mark_tensor(&unset, "float", huge, 1, nullptr), USAGE, "f8e4m3");
  FAILS(gpureel_mark_tensor(&unset, "f32", nullptr, 1, nullptr), USAGE, "shape is NULL");
  FAILS(gpureel_mark_tensor(&unset, "f32", huge, 2, nullptr), USAGE, "fits in no memory");
  gpureel_close(nullptr);
  gpureel_free(nullptr);

  assert(gpureel_open(arguments[1], &trace) == GPUREEL_OK);
  FAILS(gpureel_events(trace, nullptr, nullptr), USAGE, "visit is NULL");
  FAILS(gpureel_export(trace, "out", "bitmap", 0), USAGE, "perfetto");
  FAILS(gpureel_export(trace, arguments[1], nullptr, 0), WRITE, "the trace itself");
  FAILS(gpureel_replay(trace, 0, &verdict, nullptr), UNAVAILABLE, "trace");
  assert(verdict == GPUREEL_UNVERIFIED);
  gpureel_close(trace);

  const gpureel::Trace opened(arguments[1]);
  assert(opened.summary(GPUREEL_JSON).find("\"kernel_time_ns\"") != std::string::npos);
  assert(opened.timeline(0, GPUREEL_JSON).front() == '{');
  int seen = 0;
  try {
    opened.for_each_event([&](const gpureel_event &) { throw ++seen; });
    assert(false);
  } catch (int thrown) {
    assert(thrown == 1 && seen == 1);
  }
  try {
    gpureel::Trace missing("missing.reel");
    assert(false);
  } catch (const gpureel::Error &error) {
    assert(error.status() == GPUREEL_ERROR_READ && strstr(error.what(), "missing.reel"));
  }
  puts(gpureel_version());
}
