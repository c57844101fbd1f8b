//! Both ends of a comparison on a cluster. The scheduling is Python's: see `tensorcmp._dask`.

use std::{
    collections::HashMap,
    ops::Range,
    panic::AssertUnwindSafe,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use pyo3::{prelude::*, pybacked::PyBackedBytes};
use tensorcmp::{
    DType, Error, ErrorCode, Result, TensorView,
    unstable::{
        Cluster, ClusterExt, Dealer, Held, Holder, Patch, Scattered, Share, Source, ViewExt,
    },
};

use crate::{comparison::Comparison, errors::contained, input::Input, tensor::Tensor};

/// A side that the client holds goes to the workers in waves of about this many bytes.
const WAVE_BYTES: usize = 1 << 28;

/// How many fetched elements of an array are kept. A report asks for the same ones again.
const MOST_KEPT: usize = 1 << 18;

/// The client's `Workers`, and what went wrong when they were called.
pub(crate) struct Workers {
    object: AssertUnwindSafe<Py<PyAny>>,
    raised: Mutex<Option<PyErr>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Workers {
    /// After one exception, nothing more is asked of them.
    fn call<T>(&self, call: impl FnOnce(&Bound<PyAny>) -> PyResult<T>) -> Result<T> {
        let stopped = || Error::new(ErrorCode::Interrupted, "a task raised an exception");
        if lock(&self.raised).is_some() {
            return Err(stopped());
        }
        Python::attach(|py| call(self.object.bind(py))).map_err(|error| {
            *lock(&self.raised) = Some(error);
            stopped()
        })
    }

    /// That exception, which outranks whatever the comparison came to.
    pub(crate) fn check(&self) -> PyResult<()> {
        lock(&self.raised).take().map_or(Ok(()), Err)
    }
}

/// A range of row-major indices, or a range along each axis.
#[derive(FromPyObject)]
enum Bounds {
    Span((usize, usize)),
    Box(Vec<(usize, usize)>),
}

impl From<Bounds> for Share {
    fn from(bounds: Bounds) -> Self {
        let range = |(start, end)| start..end;
        match bounds {
            Bounds::Span(span) => Self::Span(range(span)),
            Bounds::Box(axes) => Self::Box(axes.into_iter().map(range).collect()),
        }
    }
}

/// An array's number and axes, the type of a side that the client holds, or `None` for a constant.
#[derive(IntoPyObject)]
enum Side {
    Workers(usize, Vec<(usize, usize)>),
    Client(&'static str),
}

fn side(view: &TensorView) -> Option<Side> {
    match view.holder() {
        Holder::Workers { number, axes } => Some(Side::Workers(number, axes)),
        Holder::Client => Some(Side::Client(view.dtype().name())),
        Holder::Order => None,
    }
}

fn answers(list: Bound<PyAny>) -> PyResult<Vec<Vec<u8>>> {
    Ok(list.extract::<Vec<PyBackedBytes>>()?.iter().map(|answer| answer.to_vec()).collect())
}

impl Cluster for Workers {
    fn scan(&self, order: &[u8], sides: [&TensorView; 2]) -> Result<Vec<Vec<u8>>> {
        let plan = (order, sides[0].shape(), sides.map(side));
        let (job, shares) = self.call(|workers| {
            let job = workers.call_method1("job", plan)?;
            let shares: Vec<Bounds> = job.call_method0("shares")?.extract()?;
            Ok((job.unbind(), shares))
        })?;
        let (count, mut all) = (shares.len(), Vec::new());
        let (mut wave, mut bytes) = (Vec::new(), 0);
        for (number, share) in shares.into_iter().map(Share::from).enumerate() {
            let mut codes = [None, None];
            for (view, codes) in sides.iter().zip(&mut codes) {
                if matches!(view.holder(), Holder::Client) {
                    bytes += codes.insert(view.codes_of(&share)?).len();
                }
            }
            wave.push((number, codes));
            if bytes >= WAVE_BYTES || number + 1 == count {
                let wave = (std::mem::take(&mut wave),);
                all.extend(self.call(|w| answers(job.bind(w.py()).call_method1("scan", wave)?))?);
                bytes = 0;
            }
        }
        Ok(all)
    }
}

impl Dealer for Workers {
    fn batches(&self) -> usize {
        // An exception makes the next call fail.
        self.call(|workers| workers.call_method0("batches")?.extract()).unwrap_or(1)
    }

    fn deal(&self, orders: Vec<Vec<u8>>) -> Result<Vec<Vec<u8>>> {
        self.call(|workers| answers(workers.call_method1("deal", (orders,))?))
    }
}

/// One of the workers' arrays.
struct Remote {
    workers: Arc<Workers>,
    number: usize,
    kept: Mutex<HashMap<usize, [u8; 16]>>,
}

impl Source for Remote {
    fn read(&self, range: Range<usize>, codes: &mut [u8]) -> Result<()> {
        self.gather(&Vec::from_iter(range), codes)
    }

    fn gather(&self, indices: &[usize], codes: &mut [u8]) -> Result<()> {
        let (size, mut kept) = (codes.len() / indices.len(), lock(&self.kept));
        if kept.len() > MOST_KEPT {
            kept.clear();
        }
        let mut new: Vec<_> = indices.iter().copied().filter(|k| !kept.contains_key(k)).collect();
        new.sort_unstable();
        new.dedup();
        if !new.is_empty() {
            let fetched: PyBackedBytes = (self.workers).call(|workers| {
                Ok(workers.call_method1("gather", (self.number, &new))?.extract()?)
            })?;
            for (&index, code) in new.iter().zip(fetched.chunks_exact(size)) {
                kept.entry(index).or_default()[..size].copy_from_slice(code);
            }
        }
        for (index, code) in indices.iter().zip(codes.chunks_exact_mut(size)) {
            code.copy_from_slice(&kept[index][..size]);
        }
        Ok(())
    }

    fn is_remote(&self) -> bool {
        true
    }

    fn scattered(&self) -> Option<Scattered<'_>> {
        Some(Scattered { cluster: &*self.workers, number: self.number })
    }
}

/// The client's end. It serves a single comparison.
#[pyclass(frozen, module = "tensorcmp._native")]
pub(crate) struct Link(Arc<Workers>);

#[pymethods]
impl Link {
    #[classattr]
    const TILE_LEN: usize = Share::TILE_LEN;

    #[new]
    fn new(workers: Py<PyAny>) -> Self {
        Self(Arc::new(Workers { object: AssertUnwindSafe(workers), raised: Mutex::new(None) }))
    }

    /// A view of the workers' array with this number.
    fn tensor(&self, number: usize, dtype: &str, shape: Vec<usize>) -> PyResult<Tensor> {
        let remote = Remote { workers: Arc::clone(&self.0), number, kept: Mutex::default() };
        contained(|| TensorView::from_source(Arc::new(remote), dtype.parse::<DType>()?, &shape))
            .map(Tensor::of_source)
    }

    /// `rule`, for such views. With `deals`, it is for files instead, which the workers open.
    fn comparison(&self, rule: &Comparison, deals: bool) -> Comparison {
        rule.on(Arc::clone(&self.0), deals)
    }

    /// The order for element verdicts, and each side as `job` takes it.
    fn mask_order(
        &self,
        py: Python,
        rule: &Comparison,
        actual: &Tensor,
        expected: &Tensor,
    ) -> PyResult<(Vec<u8>, [Option<Side>; 2])> {
        let [a, e] = [actual.view(), expected.view()];
        let order = self.comparison(rule, false).detached(py, |rule| rule.mask_order(a, e))?;
        Ok((order, [a, e].map(side)))
    }
}

struct Chunk(AssertUnwindSafe<Py<Tensor>>);

impl Held for Chunk {
    fn view(&self) -> &TensorView<'_> {
        self.0.get().view()
    }
}

/// A worker's end.
#[pyclass(frozen, module = "tensorcmp._native")]
pub(crate) struct Worker;

#[pymethods]
impl Worker {
    /// Each side is some boxes, each after the coordinates of its first element.
    #[staticmethod]
    fn scan(
        py: Python,
        rule: &Comparison,
        order: &[u8],
        share: Bounds,
        sides: [Vec<(Vec<usize>, Py<Tensor>)>; 2],
    ) -> PyResult<Vec<u8>> {
        let patch =
            |(origin, tensor)| Patch { origin, tensor: Box::new(Chunk(AssertUnwindSafe(tensor))) };
        let patches = sides.map(|side| side.into_iter().map(patch).collect());
        rule.detached(py, |rule| rule.serve(order, &share.into(), patches))
    }

    #[staticmethod]
    #[pyo3(signature = (rule, order, actual, expected, baseline = None))]
    fn compare_batch(
        py: Python,
        rule: &Comparison,
        order: &[u8],
        actual: &Input,
        expected: &Input,
        baseline: Option<&Input>,
    ) -> PyResult<Vec<u8>> {
        rule.detached(py, |rule| {
            let (actual, mut expected) = (actual.tensors()?, expected.tensors()?);
            if let Some(baseline) = baseline {
                expected = expected.with_baseline(baseline.tensors()?);
            }
            rule.serve_named(&actual, &expected, order)
        })
    }

    #[staticmethod]
    fn codes_at(tensor: &Tensor, indices: Vec<usize>) -> PyResult<Vec<u8>> {
        contained(|| tensor.view().codes_at(&indices))
    }

    #[staticmethod]
    fn codes_of(tensor: &Tensor, share: Bounds) -> PyResult<Vec<u8>> {
        contained(|| tensor.view().codes_of(&share.into()))
    }
}
