//! `tensorcmp_options` and the criteria's text, and the comparison that they ask for.

use std::{
    ffi::{c_char, c_void},
    mem::offset_of,
};

use tensorcmp::{Comparison, Criterion, Detail, Result, criteria};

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
}

// SAFETY: it has only integers, raw pointers and a nullable function, with no gaps.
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

    /// The check and its context must outlive the result.
    pub(crate) unsafe fn comparison(&self, criteria: *const c_char) -> Result<Comparison> {
        let threads = usize::try_from(self.threads)
            .map_err(|_| misuse(format!("threads is {}", self.threads)))?;
        let strict = flag(self.strict.into(), "strict")?;
        let mut comparison = Comparison::new().threads(threads).strict(strict).detail(Detail::Map);
        let mut lacks_onednn = true;
        // SAFETY: the caller's promise.
        let criteria = unsafe { optional_text(criteria, "criteria") }?;
        for text in criteria.into_iter().flat_map(|all| all.split(';')) {
            comparison = match (text.parse()?, self.check) {
                (Criterion::Onednn(onednn), Some(check)) => {
                    lacks_onednn = false;
                    let context = self.check_context.expose_provenance();
                    // SAFETY: the caller's promise, which includes calls from any thread.
                    comparison.criterion(onednn.check(move |x| unsafe { ask(check, context, x) }))
                }
                (criterion, _) => comparison.criterion(criterion),
            }?;
        }
        match self.check {
            Some(_) if lacks_onednn => Err(misuse("a check needs the criterion onednn")),
            _ => Ok(comparison),
        }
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
