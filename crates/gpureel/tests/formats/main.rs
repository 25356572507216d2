//! Other tools' formats, in and out, and the stand-ins that need no GPU.

mod bombs;
mod corpus;
mod exports;
mod folder;
mod imports;
mod limits;
mod outputs;
mod query;
mod references;
mod sample;
mod stand_ins;
mod variations;
