// gpureel for C++17: gpureel.h with owners for its handles, and exceptions for its errors. The flags are the same.
#ifndef GPUREEL_HPP
#define GPUREEL_HPP

#include <gpureel.h>

#include <cstdint>
#include <exception>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

namespace gpureel {

class Error : public std::runtime_error {
 public:
  Error(gpureel_status status, const char *message) : std::runtime_error(message), status_(status) {}
  gpureel_status status() const noexcept { return status_; }

 private:
  gpureel_status status_;
};

namespace detail {

inline void check(gpureel_status status) {
  if (status != GPUREEL_OK) throw Error(status, gpureel_last_error());
}

// Gives the text that `call` writes through its argument.
template <class Call> std::string text(Call call) {
  char *written = nullptr;
  check(call(&written));
  return std::unique_ptr<char, void (*)(char *)>(written, gpureel_free).get();
}

struct Release {
  void operator()(gpureel_recording *recording) const noexcept { gpureel_stop(recording, nullptr); }
  void operator()(gpureel_trace *trace) const noexcept { gpureel_close(trace); }
};

}  // namespace detail

// Does what has to come before the GPU's first use, if a recording is to start after it.
inline void prepare(uint32_t flags = 0) { detail::check(gpureel_prepare(flags)); }

// Records an instant.
inline void mark(const std::string &name) { detail::check(gpureel_mark(name.c_str())); }

// Says that a block of the program's own pool now holds a tensor of a type such as "bf16", in row-major order.
inline void mark_tensor(const void *address, const std::string &dtype, const std::vector<uint64_t> &shape, const std::string &name = "") {
  detail::check(gpureel_mark_tensor(address, dtype.c_str(), shape.data(), shape.size(), name.c_str()));
}

// Says that the block has gone back to its pool.
inline void unmark_tensor(const void *address) { detail::check(gpureel_unmark_tensor(address)); }

// A range that lasts as long as its scope.
class Range {
 public:
  explicit Range(const std::string &name) { detail::check(gpureel_range_push(name.c_str())); }
  ~Range() { gpureel_range_pop(); }
  Range(const Range &) = delete;
  Range &operator=(const Range &) = delete;
};

// Records this process until it is stopped or destroyed.
class Recording {
 public:
  explicit Recording(const std::string &path, uint32_t flags = 0) {
    gpureel_recording *started = nullptr;
    detail::check(gpureel_start(path.c_str(), flags, &started));
    recording_.reset(started);
    path_ = gpureel_recording_path(started);
  }

  // The file, as an absolute path with its name's patterns filled in.
  const std::string &path() const noexcept { return path_; }

  // Waits for the GPU's work and for the file, and gives a line for each of its problems.
  std::string stop() {
    return detail::text([&](char **problems) { return gpureel_stop(recording_.release(), problems); });
  }

 private:
  std::unique_ptr<gpureel_recording, detail::Release> recording_;
  std::string path_;
};

struct Replay {
  gpureel_verdict verdict;
  std::string report;
};

// An open trace or capture.
class Trace {
 public:
  explicit Trace(const std::string &path) {
    gpureel_trace *opened = nullptr;
    detail::check(gpureel_open(path.c_str(), &opened));
    trace_.reset(opened);
  }

  // Calls `visit` with each `const gpureel_event &`, in the order of their starts. It may throw.
  template <class Visit> void for_each_event(Visit visit) const {
    struct Walk {
      Visit &visit;
      std::exception_ptr thrown;
    } walk{visit, nullptr};
    const gpureel_visitor step = [](const gpureel_event *event, void *context) noexcept {
      Walk &ours = *static_cast<Walk *>(context);
      try {
        ours.visit(*event);
      } catch (...) {
        ours.thrown = std::current_exception();
      }
      return ours.thrown ? 1 : 0;
    };
    detail::check(gpureel_events(trace_.get(), step, &walk));
    if (walk.thrown) std::rethrow_exception(walk.thrown);
  }

  std::string summary(uint32_t flags = 0) const {
    return detail::text([&](char **text) { return gpureel_summary(trace_.get(), flags, text); });
  }

  std::string timeline(uint16_t width = 120, uint32_t flags = 0) const {
    return detail::text([&](char **text) { return gpureel_timeline(trace_.get(), width, flags, text); });
  }

  // With no format, the output's name says which.
  void export_to(const std::string &output, const std::string &format = "", uint32_t flags = 0) const {
    detail::check(gpureel_export(trace_.get(), output.c_str(), format.empty() ? nullptr : format.c_str(), flags));
  }

  // This runs the GPU code in the file.
  Replay replay(uint32_t flags = 0) const {
    Replay result{};
    result.report = detail::text([&](char **text) { return gpureel_replay(trace_.get(), flags, &result.verdict, text); });
    return result;
  }

 private:
  std::unique_ptr<gpureel_trace, detail::Release> trace_;
};

}  // namespace gpureel

#endif  // GPUREEL_HPP
