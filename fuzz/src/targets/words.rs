//! Dictionaries, and the seeds that no fixture gives. Each is a list, with `~` between its items.

pub(super) const BETWEEN: u8 = b'~';

pub(super) const NUMBERS: &[u8] = b"0~1~-1~255~65536~2147483648~4294967296~36028797018963968~\
    9007199254740993~9223372036854775807~18446744073709551615~1e308~1e-320~nan~inf~-0";

pub(super) const TYPES: &[u8] = b"f64~f32~f16~bf16~tf32~c64~c128~bool~i2~u4~i8~u16~i32~u64~\
    f8e4m3fn~f8e5m2~f8e8m0~f6e2m3~f4e2m1";

pub(super) const NPY: &[u8] = b"<cut>~'descr':~'shape':~'fortran_order':~True~False~(0,)~1,~0,~L~\
    '|V1'~'>V2'~'<V16'~'|b1'~'>c16'~'<f1'~'>i8'~'<u4'";

pub(super) const ZIP: &[u8] = b"<next>~!~PK\x01\x02~PK\x03\x04~PK\x05\x06~PK\x06\x06~PK\x06\x07~\
    \xff\xff\xff\xff~\x01\0\x18\0~\xff\xff\xff\xff\xff\xff\xff\xff~.npy~__MACOSX/~data.pkl~big";

pub(super) const SAFETENSORS: &[u8] = br#"<cut>~"__metadata__":~"shape":[]~[0,0]~,0~,1~null~\u001b~
    "e":{"dtype":"F32","shape":[0],"data_offsets":[0,0]},~"F4"~"F6_E2M3"~"BOOL"~"F8_E8M0"~"C64""#;

pub(super) const PICKLE: &[u8] = b"ctorch._utils\n~_rebuild_tensor\n~_rebuild_tensor_v3\n~\
    _rebuild_parameter_with_state\n~_rebuild_sparse_tensor\n~_rebuild_from_type_v2\n~ctorch\n~\
    UntypedStorage~QUInt4x2Storage~QInt32Storage~ComplexFloatStorage~BoolStorage~\
    float4_e2m1fn_x2~ccollections\ndeque\n~ccollections\nCounter\n~cbuiltins\nset\n~\
    cbuiltins\ncomplex\n~cbuiltins\nrange\n~ctorch\nSize\n~K\0~K\x01~J\xff\xff\xff\x7f~\
    \x8a\x08\xff\xff\xff\xff\xff\xff\xff\x7f~\x8a\x09\0\0\0\0\0\0\0\x80\0~I01\n~F0.5\n~h\0~2\x86~\
    \x85R~]q\0~}b~U\x03neg\x88~U\x04conj\x88";

pub(super) const GGUF: &[u8] = b"general.alignment~\0\0\0\0\0\0\0\0~\x01\0\0\0\0\0\0\0~\
    \x20\0\0\0\0\0\0\0~\0\x01\0\0\0\0\0\0~\0\0\0\0\x01\0\0\0~\xff\xff\xff\xff\xff\xff\xff\xff~\
    \x08\0\0\0~\x09\0\0\0";

pub(super) const ONNX: &[u8] = b"\x08\0~\x08\x01~\x70\x01~\x1a\0~\x7a\0~\x25\0\0\x80\x3f~\x28\x01~\
    \xff\xff\xff\xff\xff\xff\xff\xff\x7f~\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01~location~offset~\
    length~types.onnx.data~x.onnx~../";

pub(super) const TEXT: &[u8] =
    "\n~\r\n~\t~;~,~\"~#~//~%~ ~1,5~1,234.5~0x1.8p1~p-1074~1D+03~(1+2j)~\
    TRUE~-nan(ind)~1.#QNAN~∞~−~#N/A~#####~\u{feff}~\u{a0}~\x1a~x: ~***~0,1,2"
        .as_bytes();

/// Each starts with a line of hints.
pub(super) const TEXT_SEEDS: &[u8] = b"\n1 2 4\n0.5 0.25 8e0\n~\n-1\n18446744073709551615\n~\
    \nTitle\n\"x, m\",y\n1,2\n0.5,0.25 # note\n,\n~\n,0,1\n0,1.0,2.0\n1,0.5,nan\n~\
    \na;b\r\n1.234,5;0,25\r\n~\n\t1\t\t2\n\t0x1.8p1\t\t(1+2j)\n~\n\xff\xfe1\0 \x002\0\n\0~\
    f8e4m3fn 2x2 ba\n1 2 0.3\n448~i4\n-8 7.0~- 2\n1,5\n2,5~f32\n1e-46 3e38 inf";

pub(super) const TAGS: &[u8] =
    b"x~x0~x1~x17~abx~axb~aBx16b~nChw8c~gOIhw4i16o4i~ldigo~tnc~2a~4b~1c~\
    ABcd~abcdefghijkl~any";

pub(super) const FOLDER: &[u8] = b"<next>~<cut>~/~../~.gz~.npy~.txt~.bin~.onnx~.h5~.index.json~\
    config.json\n<next>~model.safetensors~pytorch_model.bin~-00001-of-00001~-00001-of-99999~\
    checkpoint-1/~\"weight_map\"~\"c\":\"a.npy\",";

pub(super) const CRITERION: &[u8] =
    b":~,~=~true~false~.0~(0.5-1j)~j~,rtol=~,atol=~,equal_nan=true~\
    ,threshold=~,allow=0.5~,precision=bf16~,norm=true~auto~allclose~exact~ulp~metric~baseline~xla~onednn~cutlass~paddle~\
    migraphx~numpy~torch~quantized~logits~topk";

pub(super) const RULES: &[u8] = b"[[rule]]\n~[[rename]]\n~match = ~criterion = ~only = ~ignore = ~\
    transpose = [2, 0, 1]\n~reshape = [0, -1]\n~where = 'y'\n~allow = 0.5\n~\
    steps = []\n~{ split = 1 }, ~{ join = 2 }, ~{ unstack = 1 }, ~{ stack = 0 }, ~{n}~common = true\n~\
    precision = 'bf16'\n~*~?~[!a-z]~{x,y}~\\~(.)~(?<n>.*)~$1~${n}~\\g<0>~$$";

pub(super) const RULES_SEEDS: &[u8] = b"version = 1\nignore = ['*.x', '{x,[a-c]?}']~\
    version = 1\n[[rename]]\nfrom = '(\\w+)\\.(?<n>x)'\nto = '$n'\n~\
    version = 1\n[[rule]]\nmatch = 'h[0].*'\ntranspose = [0, 2, 1]\nreshape = [1, -1, 3]\n~\
    version = 1\npair = 'content'\n[[rule]]\nmatch = 'y'\nsteps = [{ slice = 2, stop = 3 }]\n~\
    version = 1\n[[map]]\nactual = 'model.x'\nexpected = ['x', 'z']\nsteps = [{ split = 1 }]\n~\
    version = 1\n[[map]]\nactual = 'model.x'\nexpected = 'x{n}'\nsteps = [{ unstack = 2 }]\n";
