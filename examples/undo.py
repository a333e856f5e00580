"""Three agents edit one project, and one of them badly. Its work is reviewed and taken out, and the others' stays.

python examples/undo.py [WORKSPACE]
"""

import subprocess
import sys
import tempfile

from workspace import Workspace

SHOP = """TAX = 0.20


def net(prices):
    return sum(prices)


def gross(prices):
    return round(net(prices) * (1 + TAX), 2)


def receipt(prices):
    return f"Total: {gross(prices)}"
"""
CHECK = "import shop\n\nassert shop.gross([10, 5]) == 18\n"


def check(ws):
    passes = subprocess.run([sys.executable, "-B", "check.py"], cwd=ws.location, capture_output=True).returncode == 0
    print(f"The check {'passes' if passes else 'fails'}.\n")
    return passes


def main(location):
    with Workspace(location, agent="owner") as ws:
        ws.put("shop.py", SHOP)
        ws.put("check.py", CHECK)
        ws.put("NOTES.md", "Tax is 20%.\n")

        with ws.acting(agent="writer", label="document the functions"):
            ws.edit("shop.py", "def net(prices):\n", 'def net(prices):\n    """Before tax."""\n')
        with ws.acting(agent="hasty", label="simplify"):
            ws.edit("shop.py", "round(net(prices) * (1 + TAX), 2)", "net(prices) + TAX")
            ws.delete("NOTES.md")
        with ws.acting(agent="designer", label="show the currency"):
            ws.edit("shop.py", "Total: {gross(prices)}", "Total: {gross(prices):.2f} EUR")
        with ws.acting(agent="hasty", label="simplify"):
            ws.edit("shop.py", "TAX = 0.20", "TAX = 20")
            ws.put("scratch.txt", "try again later\n")
        assert not check(ws)

        print(f"What hasty did:\n\n{ws.review(by='hasty').diff()}\n")
        for file in ws.undo(by="hasty").files:
            print(f"undo: {file.path} {file.kind}")
        assert check(ws)

        shop = ws.get("shop.py").decode()
        assert "Before tax" in shop and "EUR" in shop
        print(f"The others' work is still there:\n\n{shop}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1] if sys.argv[1:] else scratch)
