//! The client's end of a comparison on a cluster. The scheduling is Python's: see `tensorcmp._dask`.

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
        BatchRunner, Cluster, DistributedArray, Location, Method, Partition, Request, Source,
        ViewExt,
    },
};

use crate::{errors::contained, tensor::Tensor};

/// An operand that the client holds goes to the workers in waves of about this many bytes.
const WAVE_BYTES: usize = 1 << 28;

/// How many fetched elements of an array are kept. A report asks for the same ones again.
const MOST_KEPT: usize = 1 << 18;

/// The client's `Workers`, and what went wrong when they were called.
struct Workers {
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

    /// Has Python's `method` make a job, and gives that the client's codes for its partitions, in
    /// waves.
    fn send(&self, request: &Request, method: &str, wave_bytes: usize) -> Result<Vec<Vec<u8>>> {
        let locations: Vec<_> = request.operands.iter().map(described).collect();
        let (job, wanted) = self.call(|workers| {
            let job = workers.call_method1(method, (&request.bytes, request.shape, locations))?;
            let wanted: Vec<Vec<Boxes>> = job.call_method0("wanted")?.extract()?;
            Ok((job.unbind(), wanted))
        })?;
        let (mut all, mut wave, mut bytes) = (Vec::new(), Vec::new(), 0);
        for (number, boxes) in wanted.iter().enumerate() {
            let codes = request.operands.iter().zip(boxes).map(|(own, boxes)| codes_of(own, boxes));
            let codes: Vec<_> = codes.collect::<Result<_>>()?;
            bytes += codes.iter().flatten().map(Vec::len).sum::<usize>();
            wave.push((number, codes));
            if bytes >= wave_bytes || number + 1 == wanted.len() {
                let wave = (std::mem::take(&mut wave),);
                all.extend(self.call(|w| answers(job.bind(w.py()).call_method1("run", wave)?))?);
                bytes = 0;
            }
        }
        Ok(all)
    }
}

/// Each with a start and an end along each axis.
type Boxes = Vec<Vec<(usize, usize)>>;

/// A [`Location`] other than the request itself, as Python takes it.
#[derive(IntoPyObject)]
enum Described {
    Workers(usize, Vec<(usize, usize)>),
    Client(&'static str, Vec<(usize, usize)>),
}

fn described(location: &Location) -> Option<Described> {
    match location {
        Location::Workers { number, axes } => Some(Described::Workers(*number, axes.clone())),
        Location::Client { dtype, axes, .. } => Some(Described::Client(dtype.name(), axes.clone())),
        Location::Request => None,
    }
}

fn codes_of(location: &Location, boxes: &Boxes) -> Result<Vec<Vec<u8>>> {
    let Location::Client { codes, .. } = location else { return Ok(Vec::new()) };
    let partition = |axes: &Vec<_>| Partition::Box(axes.iter().map(|&(x, y)| x..y).collect());
    boxes.iter().map(|axes| codes(&partition(axes))).collect()
}

fn answers(list: Bound<PyAny>) -> PyResult<Vec<Vec<u8>>> {
    Ok(list.extract::<Vec<PyBackedBytes>>()?.iter().map(|answer| answer.to_vec()).collect())
}

impl Cluster for Workers {
    fn run(&self, request: &Request) -> Result<Vec<Vec<u8>>> {
        self.send(request, "scan", WAVE_BYTES)
    }

    fn defer(&self, request: &Request) -> Result<()> {
        self.send(request, "defer", usize::MAX).map(drop)
    }
}

impl BatchRunner for Workers {
    fn batches(&self) -> usize {
        // An exception makes the next call fail.
        self.call(|workers| workers.call_method0("batches")?.extract()).unwrap_or(1)
    }

    fn run_batches(&self, requests: Vec<Vec<u8>>) -> Result<Vec<Vec<u8>>> {
        self.call(|workers| answers(workers.call_method1("run_batches", (requests,))?))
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

    fn distributed(&self) -> Option<DistributedArray<'_>> {
        Some(DistributedArray { cluster: &*self.workers, number: self.number })
    }
}

/// What the core reaches a cluster through. It serves a single comparison.
#[pyclass(frozen, module = "tensorcmp._native")]
pub(crate) struct Link {
    workers: Arc<Workers>,
    /// Whether the workers open files for themselves. If not, they hold arrays.
    runs_batches: bool,
}

impl Link {
    fn array(&self, number: usize) -> Arc<dyn Source> {
        Arc::new(Remote { workers: Arc::clone(&self.workers), number, kept: Mutex::default() })
    }

    pub(crate) fn runner(&self) -> Option<&dyn BatchRunner> {
        self.runs_batches.then_some(&*self.workers)
    }

    /// An exception from the workers outranks whatever the comparison came to.
    pub(crate) fn check(&self) -> PyResult<()> {
        lock(&self.workers.raised).take().map_or(Ok(()), Err)
    }
}

#[pymethods]
impl Link {
    #[classattr]
    const TILE_LEN: usize = Partition::TILE_LEN;

    #[new]
    #[pyo3(signature = (workers, *, runs_batches = false))]
    fn new(workers: Py<PyAny>, runs_batches: bool) -> Self {
        let workers = Workers { object: AssertUnwindSafe(workers), raised: Mutex::new(None) };
        Self { workers: Arc::new(workers), runs_batches }
    }

    /// A view of the workers' array with this number.
    fn tensor(&self, number: usize, dtype: &str, shape: Vec<usize>) -> PyResult<Tensor> {
        contained(|| TensorView::from_source(self.array(number), dtype.parse::<DType>()?, &shape))
            .map(Tensor::of_source)
    }

    /// A view of two of them, which hold a quantised tensor's values and their steps.
    fn quantized(&self, numbers: [usize; 2], shape: Vec<usize>, format: &str) -> PyResult<Tensor> {
        let sources = numbers.map(|number| self.array(number));
        contained(|| {
            TensorView::from_quantized_source(sources, &shape, format, None, Method::Unknown)
        })
        .map(Tensor::of_source)
    }
}
