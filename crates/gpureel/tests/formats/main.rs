//! Other tools' formats, in and out, and the stand-ins that need no GPU.

mod bombs;
mod corpus;
mod exports;
mod folder;
mod gate;
mod imports;
mod jobs;
mod limits;
mod losses;
mod nvidia;
mod outputs;
mod overwriting;
mod planted;
mod query;
mod ranges;
mod references;
mod rewrites;
mod sample;
mod stand_ins;
mod variations;
mod xla;
