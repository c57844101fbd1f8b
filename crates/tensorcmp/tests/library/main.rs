//! The library through its public interface. One binary, as linking is slow.

mod adaptive;
mod api;
mod assertion;
mod auto;
mod baseline;
mod cases;
mod conformance;
mod criteria;
mod diagnosis;
mod fast_paths;
mod layouts;
mod masks;
mod metrics;
mod models;
mod operands;
mod pitfalls;
mod reports;
mod sources;
mod support;
mod surface;
mod types;
mod upstream_reports;
mod warnings;
