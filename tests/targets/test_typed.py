import pytest
from hypothesis import given
from hypothesis import strategies as st

from doctor.targets.ck_limits import needs_gpu_archs, unsupported_reason
from doctor.targets.gpu_table import processors, supports_xnack
from doctor.targets.typed import named_targets
from envs.support.errors import UsageError


def parse_targets(text):
    return tuple(map(str, named_targets(text)))


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("", ""),
        ("\ufeff GFX90A ;gfx942,\r\n gfx90a,", "gfx90a gfx942"),
        ("gfx90a:XNACK+:sramecc-", "gfx90a:sramecc-:xnack+"),
        ("gfx90a : xnack\u2212 gfx942", "gfx90a:xnack- gfx942"),
        ('["gfx908", \u201cgfx90a\u201d]', "gfx908 gfx90a"),
        ("gfx908\\;gfx90a", "gfx908 gfx90a"),
        ("gfx908:gfx90a:xnack+:gfx942+gfx950", "gfx908 gfx90a:xnack+ gfx942 gfx950"),
        ("--offload-arch=gfx90a amdgcn-amd-amdhsa--gfx942:xnack-", "gfx90a gfx942:xnack-"),
        ("90a gfx 942", "gfx90a gfx942"),
        ("mi300x RX 7900 XTX mi-210", "gfx942 gfx1100 gfx90a"),
        ("AMD Radeon\u2122 PRO W7900, AMD Instinct MI250X:xnack+", "gfx1100 gfx90a:xnack+"),
        ("rx7900xtx,Radeon VII", "gfx1100 gfx906"),
        ("MI455X, Radeon 820M, gfx11-7-generic", "gfx1250 gfx1153 gfx11-7-generic"),
        ("GFX10_3_GENERIC gfx9-4-generic:xnack+", "gfx10-3-generic gfx9-4-generic:xnack+"),
        ("gfx1410:xnack+ gfx1170 amdgcnspirv", "gfx1410:xnack+ gfx1170 amdgcnspirv"),
    ],
)
def test_lists_as_people_type_them(typed, meant):
    assert parse_targets(typed) == tuple(meant.split())


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("gfx9Oa", "mean gfx90a?"),
        ("gfx924", "mean gfx942?"),
        ("gxf1100", "mean gfx1100?"),
        ("gfx11000", "mean gfx1100?"),
        ("gfx90a,MI300Z", "mean gfx942?"),
        ("RX 7900 XTZ", "mean gfx1100?"),
        ("gfx11-generc", "mean gfx11-generic?"),
        ("gfx90a:xnack", "needs a sign"),
        ("gfx90a:xnak-", "mean gfx90a:xnack-?"),
        ("gfx90a-xnack+", "mean gfx90a:xnack+?"),
        ("gfx90a:xnack+:xnack-", "twice"),
        ("gfx1030:xnack-", "mean gfx1030?"),
        ("sm_90", "NVIDIA"),
        ("native", "Name the GPU"),
        pytest.param("gfx90a," * 1000, "characters long", id="endless"),
    ],
)
def test_mistakes_get_the_nearest(typed, words):
    with pytest.raises(UsageError) as refusal:
        parse_targets(typed)
    assert words in str(refusal.value)


def test_every_product_name_leads_to_its_own_gpu():
    for entry in processors().values():
        assert all(parse_targets(name) == (entry.name,) for name in (entry.name, *entry.products))
        assert not entry.generic or entry.generic in processors()


@given(
    st.lists(st.sampled_from(sorted(processors())), unique=True, max_size=6),
    st.text(" ,;\t\r\n", min_size=1, max_size=3),
    st.sampled_from([str.upper, str.lower, str.title]),
)
def test_separator_and_case_never_matter(names, separator, case):
    assert parse_targets(case(separator.join(["", *names, ""]))) == tuple(names)


PIECES = st.sampled_from(["gfx", "90a", "1100", "xnack", "sramecc", "generic", "mi", *":+-,;_ "])


@given(st.lists(PIECES | st.text(max_size=2), max_size=10).map("".join))
def test_any_text_is_refused_or_settles(text):
    try:
        targets = parse_targets(text)
    except UsageError:
        return
    assert parse_targets(";".join(targets)) == targets


@pytest.mark.parametrize(
    ("targets", "needed"),
    [
        ("gfx908 gfx90a:xnack+ gfx942 gfx950", False),
        ("gfx1100 gfx1151 gfx11-generic gfx1154 gfx1170", False),
        ("gfx90a gfx1100", True),
        ("gfx906 gfx908", True),
        ("gfx1030 gfx1100", True),
    ],
)
def test_which_gpus_can_share_gpu_targets(targets, needed):
    assert needs_gpu_archs(targets.split()) is needed


def test_support_by_project_and_release():
    assert unsupported_reason("ck", "gfx906:xnack-")
    assert unsupported_reason("ck", "gfx1201", "6.2")
    assert unsupported_reason("ck", "gfx940", "7.0.1")
    assert unsupported_reason("ck", "gfx906", "7.2.3") is None
    fine = [("ck", "gfx940", "6.4"), ("ck", "gfx1310"), ("ck", "gfx950"), ("miopen", "gfx906")]
    assert [unsupported_reason(*question) for question in fine] == [None] * 4
    assert [supports_xnack(t) for t in ("gfx90a", "gfx1010", "gfx1310")] == [True, False, None]
