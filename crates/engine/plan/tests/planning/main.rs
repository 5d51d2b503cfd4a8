//! The planner on small texts of IR, for a made-up target.

#![allow(clippy::unwrap_used)]

mod crowds;
mod escape;
mod facts;
mod fixture;
mod placement;
mod positions;
mod refusals;
mod resolution;
mod rules;
