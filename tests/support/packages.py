"""Small real sdists and wheels."""

import base64
import gzip
import hashlib
import inspect
import io
import struct
import tarfile
import textwrap
import zipfile

EPOCH = 1_700_000_000


def wheel_bytes(name, version, files, tag="py3-none-any", metadata="", record=None):
    """Also runs inside the sandbox, as part of BACKEND. A file is text, bytes or a ZipInfo."""
    info = f"{name.replace('-', '_')}-{version}.dist-info"
    members = {
        **files,
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{metadata}",
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
    }
    stream, rows = io.BytesIO(), []
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as wheel:
        for path, data in members.items():
            data = data.encode() if isinstance(data, str) else data
            wheel.writestr(path, data)
            digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
            rows.append(f"{getattr(path, 'filename', path)},sha256={digest},{len(data)}\n")
        wheel.writestr(f"{info}/RECORD", record or "".join(rows) + f"{info}/RECORD,,\n")
    return stream.getvalue()


def wheel(name, version="1.0", files=None, tag="py3-none-any", requires=(), **options):
    """(file name, bytes)"""
    module = name.replace("-", "_")
    files = {f"{module}.py": f"VERSION = {version!r}\n"} if files is None else files
    options["metadata"] = options.get("metadata", "") + "".join(
        f"Requires-Dist: {r}\n" for r in requires
    )
    return f"{module}-{version}-{tag}.whl", wheel_bytes(name, version, files, tag, **options)


BACKEND = """
import base64, hashlib, io, os, subprocess, sys, time, zipfile
{wheel_bytes}
def get_requires_for_build_wheel(config_settings=None):
    return {asks!r}

def prepare_metadata_for_build_wheel(directory, config_settings=None):
    zipfile.ZipFile(io.BytesIO(wheel_bytes({name!r}, {version!r}, {{}}, metadata={metadata!r}))).extractall(directory)
    return {module!r} + "-" + {version!r} + ".dist-info"

def build_wheel(directory, config_settings=None, metadata_directory=None):
    name, version, tag = {name!r}, {version!r}, "py3-none-any"
    files = {{{module!r} + ".py": "VERSION = %r\\n" % version}}
{code}
    filename = "%s-%s-%s.whl" % (name.replace("-", "_"), version, tag)
    with open(os.path.join(directory, filename), "wb") as file:
        file.write(wheel_bytes(name, version, files, tag, {metadata!r}))
    return filename
"""


def archive(name, version, files, extra=()):
    """(file name, bytes). `extra` holds TarInfo members to add as they are."""
    top, stream = f"{name.replace('-', '_')}-{version}", io.BytesIO()
    files = {"PKG-INFO": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n", **files}
    with (
        gzip.GzipFile(fileobj=stream, mode="wb", mtime=0) as packed,
        tarfile.open(fileobj=packed, mode="w") as tar,
    ):
        for path, text in files.items():
            member = tarfile.TarInfo(f"{top}/{path}")
            member.size, member.mtime = len(text.encode()), EPOCH
            tar.addfile(member, io.BytesIO(text.encode()))
        for member in extra:
            tar.addfile(member)
    return f"{top}.tar.gz", stream.getvalue()


def sdist(
    name, version="1.0", code="", build=(), asks=(), requires=(), metadata="", files=None, extra=()
):
    """An sdist whose own backend runs `code`, which may change name, version, tag and files."""
    backend = BACKEND.format(
        wheel_bytes=inspect.getsource(wheel_bytes),
        name=name,
        module=name.replace("-", "_"),
        version=version,
        asks=list(asks),
        metadata=metadata + "".join(f"Requires-Dist: {line}\n" for line in requires),
        code=textwrap.indent(textwrap.dedent(code), "    "),
    )
    pyproject = f'[build-system]\nrequires = {list(build)!r}\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    return archive(
        name, version, {"pyproject.toml": pyproject, "backend.py": backend, **(files or {})}, extra
    )


def extension(name, body="return PyLong_FromLong(42);", head=""):
    """C for a module whose `answer()` runs `body`."""
    return f"""
        #include <Python.h>
        {head}
        static PyObject *answer(PyObject *self, PyObject *args) {{ {body} }}
        static PyMethodDef methods[] = {{{{"answer", answer, METH_NOARGS, 0}}, {{0}}}};
        static struct PyModuleDef module = {{PyModuleDef_HEAD_INIT, "{name}", 0, -1, methods}};
        PyMODINIT_FUNC PyInit_{name}(void) {{ return PyModule_Create(&module); }}
    """


def c_sdist(
    name,
    source,
    flags=(),
    code="",
    before="",
    optional=False,
    files=None,
    compiler="gcc",
    requires=(),
):
    """Compiles one C file, with no setuptools to wait for."""
    steps = f"""
        import sysconfig
        {before}
        command = [{compiler!r}, "-shared", "-fPIC", "-O2", "-g", "-I" + sysconfig.get_path("include")]
        if subprocess.run([*command, "m.c", "-o", "m.so", *{list(flags)!r}], check={not optional}).returncode == 0:
            files = {{"{name}.so": open("m.so", "rb").read()}}
            tag = "py3-none-linux_" + os.uname().machine
    """
    code = textwrap.dedent(steps) + textwrap.dedent(code)
    return sdist(name, code=code, files={"m.c": source, **(files or {})}, requires=requires)


def setuptools_sdist(name, arguments, files, preamble=""):
    setup = f"{preamble}\nfrom setuptools import setup, Extension\nsetup(name={name!r}, version='1.0', {arguments})\n"
    return archive(name, "1.0", {"setup.py": setup, **files})


def link(name, target, kind=tarfile.SYMTYPE):
    member = tarfile.TarInfo(name)
    member.type, member.linkname = kind, target
    return member


def elf_header(machine=40, flags=0x5000400):
    """A shared object with nothing in it. The defaults are ARM, hard-float."""
    header = struct.pack("<HHIIIIIHHHHHH", 3, machine, 1, 0, 0, 0, flags, 52, 32, 0, 40, 0, 0)
    return b"\x7fELF\x01\x01\x01" + bytes(9) + header


def elf_for_arm64(alignment=65536):
    """A shared object with one empty segment."""
    header = struct.pack("<HHIQQQIHHHHHH", 3, 183, 1, 0, 64, 0, 0, 64, 56, 1, 64, 0, 0)
    segment = struct.pack("<IIQQQQQQ", 1, 4, 0, 0, 0, 0, 0, alignment)
    return b"\x7fELF\x02\x01\x01" + bytes(9) + header + segment


def fortran_sdist(name):
    """Its recipe must ask for gfortran."""
    source = (
        "function mean(x) bind(c)\n double precision x(8), mean\n mean = sum(sin(x)) / 8\n end\n"
    )
    code = """
        subprocess.run(["gfortran", "-shared", "-fPIC", "-O3", "-g", "m.f90", "-o", "m.so"], check=True)
        files["libmean.so"], tag = open("m.so", "rb").read(), "py3-none-linux_armv7l"
    """
    return sdist(name, code=code, files={"m.f90": source})


def cython_sdist(name, *modules):
    """Each of the `modules` is the text of a .pyx file."""
    files = {f"{name}{number}.pyx": text for number, text in enumerate(modules)}
    files["pyproject.toml"] = '[build-system]\nrequires = ["setuptools", "cython"]\n'
    preamble = "from Cython.Build import cythonize"
    return setuptools_sdist(name, "ext_modules=cythonize('*.pyx')", files, preamble)


def rust_sdist(name, build_script="", **options):
    """Runs a program that uses a crate and a macro of its own, and keeps its output."""
    package = '[package]\nname = "{}"\nversion = "0.1.0"\nedition = "2021"\n'
    checksum = "49f1f14873335454500d59611f1cf4a4b0f786f9ac11f4312a78e4cf2566695b"
    files = {
        "Cargo.toml": package.format("r") + '[dependencies]\nitoa = "1"\nm = { path = "m" }\n',
        "Cargo.lock": f"""version = 3
            [[package]]
            name = "itoa"
            version = "1.0.11"
            source = "registry+https://github.com/rust-lang/crates.io-index"
            checksum = "{checksum}"
            [[package]]
            name = "m"
            version = "0.1.0"
            [[package]]
            name = "r"
            version = "0.1.0"
            dependencies = ["itoa", "m"]""",
        "build.rs": f"""fn main() {{
            {build_script}
            println!("cargo:rustc-env=HOST={{}}", std::env::var("HOST").unwrap());
        }}""",
        "src/main.rs": """fn main() {
            let mut buffer = itoa::Buffer::new();
            print!("{} {} {}", buffer.format(m::answer!()), std::env::consts::ARCH, env!("HOST"));
        }""",
        "m/Cargo.toml": package.format("m") + "[lib]\nproc-macro = true\n",
        "m/src/lib.rs": """use proc_macro::TokenStream;
            #[proc_macro] pub fn answer(_: TokenStream) -> TokenStream { "42".parse().unwrap() }""",
        "alone.rs": "pub fn one() -> i32 { 1 }",
    }
    code = """
        files["answer.txt"] = subprocess.check_output(["cargo", "run", "--locked"])
        subprocess.run(["rustc", "--crate-type=cdylib", "alone.rs"], check=True)
        files["libalone.so"], tag = open("libalone.so", "rb").read(), "py3-none-linux_armv7l"
    """
    return sdist(name, code=code, files=files, **options)
