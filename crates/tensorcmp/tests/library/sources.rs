//! Views whose elements are fetched on demand.

use std::{ops::Range, sync::Arc};

use tensorcmp::{
    AsTensor, Comparison, DType, Error, ErrorCode, NamedTensors, Result, TensorView,
    unstable::{Source, ViewExt},
};

use crate::support::{Tensor, assert_same, normals, under};

struct Stored {
    tensor: Tensor,
    is_remote: bool,
    /// Reads that reach past this many elements fail.
    readable: usize,
}

impl Source for Stored {
    fn read(&self, range: Range<usize>, codes: &mut [u8]) -> Result<()> {
        if range.end > self.readable {
            return Err(Error::new(ErrorCode::Io, "cut short"));
        }
        let size = self.tensor.dtype.size();
        codes.copy_from_slice(&self.tensor.bytes[range.start * size..range.end * size]);
        Ok(())
    }

    fn is_remote(&self) -> bool {
        self.is_remote
    }
}

fn fetched(tensor: &Tensor, is_remote: bool, readable: usize) -> TensorView<'static> {
    let source = Arc::new(Stored { tensor: tensor.clone(), is_remote, readable });
    TensorView::from_source(source, tensor.dtype, &tensor.shape).unwrap()
}

#[test]
fn a_fetched_view_compares_as_its_elements_do() {
    let shape = [601, 1001];
    let values = normals(shape[0] * shape[1], 1);
    let actual = Tensor::from_values(DType::Bf16, values.iter().copied()).reshaped(&shape);
    let expected = Tensor::from_values(DType::F32, values).reshaped(&shape);
    let transposed = TensorView::builder(&expected.bytes, DType::F32, &shape).layout("ba").build();
    for expected in [expected.as_tensor().unwrap(), transposed.unwrap()] {
        for criterion in ["auto", "allclose:rtol=0.003"] {
            let reference = under(criterion).compare(&actual, &expected).unwrap();
            for is_remote in [false, true] {
                let view = fetched(&actual, is_remote, usize::MAX);
                let report = under(criterion).compare(&view, &expected).unwrap();
                assert_same(&report, &reference, criterion);
            }
        }
    }
}

#[test]
fn a_failed_read_is_an_error_and_never_a_pass() {
    // A failed read yields zeros, which here would be the right answer.
    let zeros = Tensor::from_bytes(DType::F32, vec![0; 4 * 600_000]);
    let cut = || fetched(&zeros, false, 599_999);
    let (comparison, failure) = (Comparison::new(), Error::new(ErrorCode::Io, "cut short"));
    assert_eq!(comparison.allclose(cut(), &zeros), Err(failure.clone()));
    assert_eq!(comparison.allclose(&zeros, cut()), Err(failure.clone()));
    assert_eq!(comparison.compare(cut(), &zeros).unwrap_err(), failure);
    assert_eq!(comparison.isclose(cut(), &zeros), Err(failure.clone()));
    assert_eq!(cut().chunks().last(), Some(Err(failure)));
    assert_eq!(cut().get(&[599_999]), None);

    let mut named = NamedTensors::new("file");
    named.insert("x", cut()).unwrap();
    let inspection = comparison.inspect(&named).unwrap();
    assert_eq!((inspection.tensors.len(), inspection.errors.len()), (0, 1));
}
