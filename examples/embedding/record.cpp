// Captures three steps in the middle of a loop, then reads, exports and replays them. CMakeLists.txt builds it.
#include <gpureel.hpp>
#include <iostream>

extern "C" void step(float by);
extern "C" float result();
extern "C" void *address();

static void run(int steps) {
  for (int i = 0; i < steps; i++) {
    gpureel::Range range("step");
    step(2);
  }
}

int main() try {
  gpureel::prepare(GPUREEL_CAPTURE);
  gpureel::mark_tensor(address(), "f32", {32, 32}, "values");
  run(4);
  {
    gpureel::Recording recording("steps.reel", GPUREEL_CAPTURE | GPUREEL_OVERWRITE);
    run(3);
  }
  run(3);
  std::cout << "result: " << result() << "\n";

  const gpureel::Trace trace("steps.reel");
  trace.for_each_event([](const gpureel_event &event) {
    if (event.kind == GPUREEL_KERNEL) std::cout << "launch " << event.launch << ": " << event.name << "\n";
  });
  trace.export_to("steps.pftrace", "perfetto", GPUREEL_OVERWRITE);
  const gpureel::Replay replay = trace.replay();
  std::cout << trace.timeline(100) << "\n" << replay.report << "\n";
  return replay.verdict != GPUREEL_IDENTICAL;
} catch (const gpureel::Error &error) {
  std::cerr << error.what() << "\n";
  return 1;
}
