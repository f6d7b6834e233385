"""A test double for the model that Codex or Claude Code would call. It notes what it is sent."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class ModelDouble(ThreadingHTTPServer):
    """To Codex it gives `outputs`, one a turn, and then ends. Claude Code gets an error."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.outputs, self.requests = [], []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.requests.append(request)
        if self.path != "/responses":
            self.send_error(400)
            return
        outputs = [self.server.outputs.pop(0)] if self.server.outputs else []
        events = [{"type": "response.output_item.done", "item": item} for item in outputs]
        events.append({"type": "response.completed", "response": {"id": "double"}})
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        for event in events:
            self.wfile.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())

    def log_message(self, *_):
        pass
