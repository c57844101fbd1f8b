//! HDF5, as Keras and h5py write it. A library parses the file, and a contiguous dataset is then
//! compared where it lies.

mod dataset;
mod walk;

pub(crate) use walk::READER;
