//! `tensorcmp_options` and the criteria's text, and what they ask of the engine.

use std::{
    ffi::{c_char, c_void},
    mem::offset_of,
};

use tensorcmp::{
    Criterion, Detail, Error, Result, Role, criteria,
    unstable::{self, Overrides},
};

use crate::{
    Tensor,
    foreign::{Growing, flag, misuse, optional_text},
};

pub type OnednnCheck = Option<unsafe extern "C" fn(*const OnednnElement, *mut c_void) -> bool>;

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Options {
    pub struct_size: usize,
    pub name: *const c_char,
    pub baseline: *const Tensor,
    pub check: OnednnCheck,
    pub check_context: *mut c_void,
    pub threads: i32,
    pub strict: i32,
    pub r#where: *const Tensor,
    pub atol: *const Tensor,
    pub before: *const Tensor,
    pub precision: *const c_char,
    pub allow: f64,
    pub scores: *const Tensor,
}

// SAFETY: it has only numbers, raw pointers and a nullable function, with no gaps.
unsafe impl Growing for Options {
    const LEAST_SIZE: usize = offset_of!(Self, baseline);
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct OnednnElement {
    pub struct_size: usize,
    pub dtype: *const c_char,
    pub index: i64,
    pub raw: f32,
    pub exp: f32,
    pub got: f32,
    pub diff: f32,
    pub rel: f32,
    pub threshold: f32,
}

impl Options {
    pub(crate) unsafe fn read_or_default(options: *const Self) -> Result<Self> {
        if options.is_null() {
            return Ok(Self::default());
        }
        // SAFETY: the caller's promise.
        unsafe { Self::read(options, "options") }
    }

    /// Those that are set.
    pub(crate) fn extras(&self) -> impl Iterator<Item = (Role, *const Tensor)> {
        let table = [
            (Role::Where, self.r#where),
            (Role::Atol, self.atol),
            (Role::Before, self.before),
            (Role::Baseline, self.baseline),
            (Role::Scores, self.scores),
        ];
        table.into_iter().filter(|(_, tensor)| !tensor.is_null())
    }

    /// The check and its context must outlive the result.
    pub(crate) unsafe fn for_engine(&self, criteria: *const c_char) -> Result<unstable::Options> {
        // SAFETY: the caller's promise.
        let precision = unsafe { optional_text(self.precision, "precision") }?;
        let precision = precision.map(str::parse).transpose();
        Ok(unstable::Options {
            threads: usize::try_from(self.threads)
                .map_err(|_| misuse(format!("threads is {}", self.threads)))?,
            strict: flag(self.strict.into(), "strict")?,
            // SAFETY: as above.
            criteria: unsafe { self.criteria(criteria) }?,
            overrides: Overrides {
                allow: (self.allow != 0.0).then_some(self.allow),
                precision: precision.map_err(|error: Error| error.at("precision"))?,
                mask_name: None,
            },
            detail: Detail::Map,
            ..unstable::Options::default()
        })
    }

    unsafe fn criteria(&self, text: *const c_char) -> Result<Vec<Criterion>> {
        // SAFETY: the caller's promise.
        let text = unsafe { optional_text(text, "criteria") }?;
        let parts = text.into_iter().flat_map(|all| all.split(';'));
        let all: Vec<Criterion> = parts.map(str::parse).collect::<Result<_>>()?;
        let Some(check) = self.check else { return Ok(all) };
        if !all.iter().any(|criterion| matches!(criterion, Criterion::Onednn(_))) {
            return Err(misuse("a check needs the criterion onednn"));
        }
        let context = self.check_context.expose_provenance();
        let with_check = |criterion| match criterion {
            Criterion::Onednn(onednn) => {
                // SAFETY: the caller's promise, which includes calls from any thread.
                onednn.check(move |x| unsafe { ask(check, context, x) }).into()
            }
            other => other,
        };
        Ok(all.into_iter().map(with_check).collect())
    }
}

unsafe fn ask(
    check: unsafe extern "C" fn(*const OnednnElement, *mut c_void) -> bool,
    context: usize,
    element: &criteria::OnednnElement,
) -> bool {
    let criteria::OnednnElement { dtype, index, raw, exp, got, diff, rel, threshold, .. } =
        *element;
    // On the stack, since a check may be asked about every element.
    let mut name = [0_u8; 32];
    name[..dtype.name().len()].copy_from_slice(dtype.name().as_bytes());
    let (struct_size, dtype, index) =
        (size_of::<OnednnElement>(), name.as_ptr().cast(), index as i64);
    let element = OnednnElement { struct_size, dtype, index, raw, exp, got, diff, rel, threshold };
    // SAFETY: the caller's promise.
    unsafe { check(&element, std::ptr::with_exposed_provenance_mut(context)) }
}
