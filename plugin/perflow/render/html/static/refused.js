// A bookmark has the token of the server that it was made on. This browser may know today's.

const known = localStorage.getItem("perflow-folder");
if (known && !location.pathname.startsWith(known)) {
  const view = location.pathname.split("/").at(-1);
  location.replace(known + view + location.search + location.hash);
}
