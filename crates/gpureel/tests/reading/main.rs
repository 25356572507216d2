//! The verbs that read a file, through the real binary, on files whose answers can be worked out by hand.

mod analyses;
mod bad_input;
mod caveats;
mod corpus;
mod diff;
mod file;
mod help;
mod hostile;
mod info;
mod real;
mod sample;
mod summary;
mod view;
