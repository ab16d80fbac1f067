"""Runs notebooks in a real kernel, in an empty folder, where Python may connect to nothing but this machine.

``python -m tests.notebooks.running NOTEBOOK...`` saves them with their new outputs.
"""

import base64
import io
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import nbformat
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpecManager
from nbclient import NotebookClient
from PIL import Image

OFFLINE = """
def _offline(event, arguments):
    if event == "socket.connect" and isinstance(arguments[1], tuple) and arguments[1][0] not in ("127.0.0.1", "::1"):
        raise RuntimeError(f"a notebook must need no network, but this one connects to {arguments[1]}")
__import__("sys").addaudithook(_offline)
"""


class Client(NotebookClient):
    """Also keeps all that was ever displayed, since a progress bar is gone from the finished notebook."""

    def process_message(self, message, cell, index):
        if message["msg_type"] in ("display_data", "update_display_data"):
            self.shown.setdefault(index, []).append(message["content"]["data"].get("text/html"))
        return super().process_message(message, cell, index)


def execute(notebook):
    """Fill in the notebook's outputs. Returns the HTML that each cell displayed on the way, by the cell's number."""
    with tempfile.TemporaryDirectory() as folder:
        # With no folders of kernels to search, Jupyter starts this very Python.
        manager = AsyncKernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]), transport="ipc")
        manager.ip = f"{folder}/.kernel"
        client = Client(notebook, manager, timeout=600, record_timing=False, coalesce_streams=True)
        client.shown, client.extra_arguments = {}, [f"--IPKernelApp.code_to_run={OFFLINE}"]
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        variables = os.environ | {"PATH": path, "IPYTHONDIR": f"{folder}/.ipython"}
        try:
            client.execute(cwd=folder, env=variables, cleanup_kc=True)
        except BaseException:
            for cluster in Path(folder).glob("*.yaml"):  # the cell that ends it was not reached
                subprocess.run([sys.executable, "-m", "gpubio", "cluster", "down", cluster])
            raise
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if output.get("data") != {"text/html": ""}]
    return client.shown


def shrink_pictures(notebook):
    """To a palette, which looks the same and takes far less room."""
    for data in (output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", ())):
        if "image/png" in data:
            image = Image.open(io.BytesIO(base64.b64decode(data["image/png"])))
            image.convert("RGB").quantize(256, Image.Quantize.FASTOCTREE).save(
                buffer := io.BytesIO(), "png", optimize=True
            )
            data["image/png"] = base64.b64encode(buffer.getvalue()).decode()


if __name__ == "__main__":
    for name in sys.argv[1:]:
        execute(notebook := nbformat.read(name, 4))
        shrink_pictures(notebook)
        notebook.metadata.language_info = {"name": "python"}
        nbformat.write(notebook, name)
