//! The verbs that read a file, through the real binary, on files whose answers can be worked out by hand.

mod bad_input;
mod caveats;
mod file;
mod hostile;
mod info;
mod real;
mod sample;
mod summary;
mod view;
