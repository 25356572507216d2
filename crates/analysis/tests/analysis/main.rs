//! The analyses, on recordings whose answers are planted or can be worked out by hand.

mod advice;
mod dependencies;
mod efficiency;
mod jobs;
mod occupancy;
mod origins;
mod program;
mod script;
mod steps;
mod streams;
