//! Just enough host code to run a kernel.

use std::ffi::CString;
use std::path::PathBuf;
use std::ptr::null_mut;
use std::sync::LazyLock;

use bytemuck::Pod;
use cuda_stand_in::StandIn;
use cudarc::driver::sys::{CUcontext, CUmodule, CUresult, CUstream};
use cudarc::nvrtc::{CompileOptions, compile_ptx_with_opts};
use libloading::Library;

pub(crate) const OK: CUresult = CUresult::CUDA_SUCCESS;

pub(crate) fn result_of<T: Default>(call: impl FnOnce(&mut T) -> CUresult) -> T {
    let mut result = T::default();
    assert_eq!(call(&mut result), OK);
    result
}

/// A device's context, made current, and a non-blocking stream in it.
pub(crate) struct Gpu {
    pub(crate) controls: &'static StandIn,
    pub(crate) context: CUcontext,
    pub(crate) stream: CUstream,
}

impl Gpu {
    pub(crate) fn new(device: i32) -> Self {
        let controls = cuda_stand_in::install();
        assert_eq!(cu!(cuInit(0)), OK);
        let context = get!(cuDevicePrimaryCtxRetain(device));
        assert_eq!(cu!(cuCtxSetCurrent(context)), OK);
        Self { controls, context, stream: get!(cuStreamCreate(1)) }
    }

    pub(crate) fn upload<T: Pod>(&self, values: &[T]) -> u64 {
        let address = get!(cuMemAlloc_v2(size_of_val(values)));
        assert_eq!(
            cu!(cuMemcpyHtoDAsync_v2(
                address,
                values.as_ptr().cast(),
                size_of_val(values),
                self.stream
            )),
            OK
        );
        address
    }

    pub(crate) fn download<T: Pod>(&self, address: u64, count: usize) -> Vec<T> {
        let mut values = vec![T::zeroed(); count];
        let size = size_of_val(&values[..]);
        assert_eq!(
            cu!(cuMemcpyDtoHAsync_v2(values.as_mut_ptr().cast(), address, size, self.stream)),
            OK
        );
        values
    }

    /// The module, or why it was refused.
    pub(crate) fn load(&self, ptx: &str) -> Result<CUmodule, String> {
        let (mut module, ptx) = (null_mut(), CString::new(ptx).unwrap());
        let loaded = cu!(cuModuleLoadData(&mut module, ptx.as_ptr().cast())).result();
        loaded.map(|()| module).map_err(|_| self.controls.take_fault().unwrap())
    }

    /// Each parameter starts at one of the words, and a last one may span the rest.
    pub(crate) fn launch(
        &self,
        module: CUmodule,
        name: &str,
        (blocks, threads): (u32, u32),
        words: &[u64],
    ) -> CUresult {
        let name = CString::new(name).unwrap();
        let function = get!(cuModuleGetFunction(module, name.as_ptr()));
        let mut pointers: Vec<_> =
            (0..words.len()).map(|index| words[index..].as_ptr().cast_mut().cast()).collect();
        cu!(cuLaunchKernel(
            function,
            blocks,
            1,
            1,
            threads,
            1,
            1,
            0,
            self.stream,
            pointers.as_mut_ptr(),
            null_mut()
        ))
    }

    /// Loads, launches and waits. An error is the fault's message.
    pub(crate) fn run(
        &self,
        ptx: &str,
        name: &str,
        shape: (u32, u32),
        words: &[u64],
    ) -> Result<(), String> {
        assert_eq!(self.launch(self.load(ptx)?, name, shape, words), OK);
        cu!(cuStreamSynchronize(self.stream))
            .result()
            .map_err(|_| self.controls.take_fault().unwrap())
    }
}

/// NVRTC's PTX for an architecture such as `compute_90`.
pub(crate) fn compile(source: &str, architecture: &'static str) -> String {
    static NVRTC: LazyLock<Vec<Library>> = LazyLock::new(|| {
        cuda_stand_in::install();
        let nvrtc = PathBuf::from(
            std::env::var_os("TENSORCMP_NVRTC").expect("set TENSORCMP_NVRTC to libnvrtc.so.13"),
        );
        let beside = nvrtc.parent().unwrap().read_dir().unwrap().map(|entry| entry.unwrap().path());
        let builtins =
            beside.filter(|path| path.to_string_lossy().contains("libnvrtc-builtins.so"));
        // SAFETY: these are NVIDIA's libraries, whose initialisers ask nothing of the process.
        builtins.chain([nvrtc.clone()]).map(|path| unsafe { Library::new(path) }.unwrap()).collect()
    });
    LazyLock::force(&NVRTC);
    let options = vec!["--fmad=false".into(), "--device-int128".into(), "--std=c++17".into()];
    let options = CompileOptions { arch: Some(architecture), options, ..CompileOptions::default() };
    compile_ptx_with_opts(source, options).unwrap().to_src()
}

/// The kernel `k`, which runs `body` with the registers `a`, `b` and `c` given, and stores `d`.
pub(crate) fn kernel(body: &str) -> String {
    format!(
        ".version 8.0\n.target sm_90\n.address_size 64
        .visible .entry k(.param .u64 out, .param .b8 in[24]) .maxntid 64 {{
            .reg .b64 a, b, c, d, e, address; .reg .pred p, q;
            ld.param.u64 a, [in]; ld.param.u64 b, [in+8]; ld.param.u64 c, [in+16];
            {body};
            ld.param.u64 address, [out]; st.global.u64 [address], d; ret;
        }}"
    )
}
