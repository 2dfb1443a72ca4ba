"""Terms as machine code, by way of the LLVM that Numba brings. See `linkage.call` for the form."""

import hashlib
import struct
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pytensor
from llvmlite import binding

from bayeszoo.inference.odes.terms import Term, in_order, leaf, slopes

_ARITHMETIC = {"add": "fadd", "subtract": "fsub", "multiply": "fmul", "divide": "fdiv"}
_TESTS = {"less": "olt", "less_equal": "ole", "equal": "oeq"}
_CALLS = {name: name for name in ("exp", "expm1", "log", "log1p", "sin", "cos", "tanh")}
_CALLS |= {"arctan": "atan", "power": "pow", "sqrt": "llvm.sqrt.f64", "floor": "llvm.floor.f64"}


def along(i: int) -> Term:
    """An element of the vector that the Jacobian multiplies."""
    return leaf("along", i)


class _Writer:
    """LLVM's text for one function."""

    def __init__(self, places: Mapping[Term, tuple[str, int]]) -> None:
        self.places, self.names, self.lines = places, dict[Term, str](), list[str]()

    def add(self, instruction: str) -> str:
        self.lines.append(f"{(name := f'%v{len(self.lines)}')} = {instruction}")
        return name

    def element(self, array: str, i: int | str) -> str:
        return self.add(f"getelementptr double, ptr %{array}, i64 {i}")

    def _value(self, term: Term) -> str:
        operation, parts = term.operation, [self.names[part] for part in term.parts]
        if operation == "constant":
            return "0x" + struct.pack(">d", term.value).hex()
        if operation == "leaf":
            return self.add(f"load double, ptr {self.element(*self.places[term])}")
        if operation in _ARITHMETIC:
            return self.add(f"{_ARITHMETIC[operation]} double {', '.join(parts)}")
        if operation in _TESTS:
            test = self.add(f"fcmp {_TESTS[operation]} double {', '.join(parts)}")
            return self.add(f"uitofp i1 {test} to double")
        if operation == "where":
            test = self.add(f"fcmp une double {parts[0]}, 0.0")
            return self.add(f"select i1 {test}, double {parts[1]}, double {parts[2]}")
        return self.add(f"call double @{_CALLS[operation]}(double {', double '.join(parts)})")

    def compute(self, terms: Sequence[Term]) -> None:
        for term in in_order(terms):
            if term not in self.names:
                self.names[term] = self._value(term)

    def store(self, terms: Sequence[Term], array: str) -> None:
        self.compute(terms)
        for i, term in enumerate(terms):
            self.lines.append(f"store double {self.names[term]}, ptr {self.element(array, i)}")


def _function(
    name: str, outputs: Sequence[Term], y: Sequence[Term], p: Sequence[Term], free: int
) -> str:
    places = {along(i): ("along", i) for i in range(len(y))}
    moves = {term: leaf("slope", term.value) for term in (*y, *p[:free])}
    for array, terms in {"y": y, "p": p}.items():
        places |= {term: (array, i) for i, term in enumerate(terms)}
        places |= {moves[term]: (f"d{array}", i) for i, term in enumerate(terms) if term in moves}
    derived, writer = slopes(outputs, moves), _Writer(places)
    # What all the slopes share is computed before the loop over them.
    moving, shared = set(moves.values()), []
    for term in in_order(derived):
        if term in moving or any(part in moving for part in term.parts):
            moving.add(term)
        else:
            shared.append(term)
    writer.store(outputs, "out")
    writer.lines += ["%any = icmp sgt i64 %slopes, 0", "br i1 %any, label %shared, label %end"]
    writer.lines.append("shared:")
    writer.compute(shared)
    writer.lines += ["br label %loop", "loop:", "%block = phi i64 [1, %shared], [%next, %loop]"]
    for array, size in {"y": len(y), "p": len(p), "out": len(outputs)}.items():
        offset = writer.add(f"mul i64 %block, {size}")
        writer.lines.append(f"%d{array} = getelementptr double, ptr %{array}, i64 {offset}")
    writer.store(derived, "dout")
    writer.lines += ["%next = add i64 %block, 1", "%more = icmp slt i64 %block, %slopes"]
    writer.lines += ["br i1 %more, label %loop, label %end", "end:", "ret void", "}"]
    head = f"define void @{name}(ptr %y, ptr %p, ptr %along, ptr noalias %out, i64 %slopes) {{"
    return "\n".join([head, *writer.lines])


def source(
    functions: Mapping[str, Sequence[Term]], y: Sequence[Term], p: Sequence[Term], free: int
) -> str:
    """A module of these `functions`, with slopes in `y` and in the first `free` of `p`."""
    lines = [f"declare double @{n}(double{', double' * (n == 'pow')})" for n in _CALLS.values()]
    return "\n".join(lines + [_function(name, own, y, p, free) for name, own in functions.items()])


def _machine() -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    target = binding.Target.from_triple(binding.get_process_triple())
    # No instructions of this processor's own, so that the cache may be shared.
    return target.create_target_machine(reloc="static", codemodel="jitdefault", jit=True)


def _folder() -> Path:
    return Path(pytensor.config.base_compiledir, "bayeszoo_equations")


def _object_code(text: str) -> bytes:
    """From the disk if it is there and whole; a checksum comes first."""
    name = f"{binding.get_process_triple()} {binding.llvm_version_info} {text}"
    path = (folder := _folder()) / hashlib.sha256(name.encode()).hexdigest()
    with suppress(OSError):
        saved = path.read_bytes()
        if hashlib.sha256(saved[32:]).digest() == saved[:32]:
            return saved[32:]
    module = binding.parse_assembly(text)
    module.triple = binding.get_process_triple()
    code = _machine().emit_object(module)
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        (draft := folder / uuid.uuid4().hex).write_bytes(hashlib.sha256(code).digest() + code)
        draft.replace(path)
    return code


def loaded(text: str) -> Any:
    """An engine that has the functions' addresses, for as long as it is kept."""
    engine = binding.create_mcjit_compiler(binding.parse_assembly(""), _machine())
    engine.add_object_file(binding.ObjectFileRef.from_data(_object_code(text)))
    engine.finalize_object()
    return engine
