//! Targets for arrays that are written out in brackets: as Python and IREE print them, and as JSON.

use serde_json::Value as Json;
use tensorcmp_io::Hints;

use super::{
    Target,
    checks::{read, values},
    fixture, fixtures, items, words,
};

const BRACKETS: &[u8] = b"[~]~[]~[1]~(~)~,~ ~\n~.~-~e1~...";

pub(super) const PRINTED: Target = Target {
    name: "printed",
    run: |input| read_list("x.txt", input),
    seeds: || {
        let cases = items(&fixture("printed.txt")).into_iter();
        // The first line of each is its element type.
        let texts = cases.filter_map(|case| Some(case.splitn(2, |&x| x == b'\n').nth(1)?.into()));
        let others = b"Run 3\ny = tensor(1., device='cuda:0')~array([], shape=(0, 3), dtype=int8)~\
            [np.True_, np.False_]~[[1, 2], [3, 4]]";
        texts.chain(items(others)).collect()
    },
    words: &[
        b"tensor(~array(~np.int8(~, dtype=~, shape=(2, 3)~, size=(0,)~True~ +2.j~x: ~Unnamed: 0,~#",
        BRACKETS,
        words::TYPES,
        words::NUMBERS,
    ],
};

pub(super) const IREE: Target = Target {
    name: "iree",
    run: |input| read("x.txt", input, &Hints::default(), |_| ()),
    seeds: || {
        items(
            b"2x3xf32=[1 2 3][4 5 6]~2x1x2xi1=[[1 0]][[0 1]]~2xui8=1,2~0x3xf16=~\
            EXEC @main\nresult[0]: hal.buffer_view\n2xbf16=NAN -INF\nresult[1]: i32=7\n",
        )
    },
    words: &[b"x~0x~1x~=~result[1]: ~\nf32=1", BRACKETS, words::TYPES, words::NUMBERS],
};

pub(super) const JSON: Target = Target {
    name: "json",
    run: |input| read_list("x.json", input) | read("x.jsonl", input, &Hints::default(), |_| ()),
    seeds: || {
        items(
            br#"[[1, 2.5], [-3e2, 4]]~[NaN, -Infinity]~[[1], [2, true], null]~{"a": 1}
            {"a": 2}~{"a": {"b": [[], []], "": {}}, "c": ["x", "\u00e9\""], "d": [{"e": "f"}]}"#,
        )
    },
    words: &[br#"{~}~"~:~"a":~"a.b":0,~\~\ud800~null~false"#, BRACKETS, words::NUMBERS],
};

pub(super) const POLYGRAPHY: Target = Target {
    name: "polygraphy",
    run: |input| read("x.json", input, &Hints::default(), |_| ()),
    seeds: || {
        fixtures("polygraphy_inputs.json polygraphy_many.json polygraphy_trt.json").collect()
    },
    words: &[
        br#""polygraphy_class":"ndarray",~"Tensor"~"RunResults"~"lst":[],~"values":1,~\/~AAAA~=~{}"#,
        BRACKETS,
    ],
};

/// Where one tensor is read from a list that is strict JSON, serde knows the answer.
fn read_list(name: &str, input: &[u8]) -> bool {
    read(name, input, &Hints::default(), |tensors| {
        let views: Vec<_> = tensors.iter().filter(|(name, _)| *name == "x").collect();
        if let ([(_, view)], Ok(list @ Json::Array(_))) =
            (&views[..], serde_json::from_slice(input))
            && !input.contains(&b'"')
        {
            let found: Vec<_> = values(view).map(|value| Some(value.real())).collect();
            assert_eq!(found, flat(&list));
        }
    })
}

fn flat(value: &Json) -> Vec<Option<f64>> {
    match value {
        Json::Array(items) => items.iter().flat_map(flat).collect(),
        _ => vec![value.as_f64().or(value.as_bool().map(f64::from))],
    }
}
