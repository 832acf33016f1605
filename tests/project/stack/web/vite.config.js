export default {
  server: {
    port: Number(process.env.PORT),
    strictPort: true,
    proxy: { '/api': `http://127.0.0.1:${process.env.COYARD_PORT_API}` },
  },
};
