//! What is known so far of the module that is being read.

use std::collections::HashMap;

use super::scopes::Scopes;
use super::tokens::Tokens;
use crate::memory::Memory;
use crate::program::{Program, Register};

pub(super) struct Parser<'a> {
    pub(super) tokens: Tokens<'a>,
    pub(super) scopes: Scopes<'a>,
    pub(super) program: Program,
    pub(super) callees: HashMap<&'a str, Callee<'a>>,
    /// The device function being read. There is none in a kernel.
    pub(super) function: Option<&'a str>,
    /// Where the current statement starts.
    pub(super) origin: usize,
    pub(super) memory: &'a mut Memory,
    pub(super) device: usize,
}

pub(super) struct Callee<'a> {
    /// The addresses of its results, and then of its parameters.
    pub(super) addresses: Vec<u64>,
    /// Holds the step to return to.
    pub(super) link: Register,
    pub(super) calls: Vec<&'a str>,
}
