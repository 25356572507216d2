//! The subcommands that read a file, through the real binary, on files whose answers can be worked out by hand.

mod analyses;
mod bad_input;
mod caveats;
mod corpus;
mod diff;
mod file;
mod help;
mod hostile;
mod info;
mod layers;
mod library;
mod own_process;
mod real;
mod sample;
mod steps;
mod summary;
mod view;
